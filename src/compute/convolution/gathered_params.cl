enum {
  GATHERED_BLOCK_BYTES = 324 << 10,  // of the patches that a task gathers
  GATHERED_ROW_PADDING = 192,        // bytes after each, into which its last run may spill
};

typedef struct {
  long size, outputs, taps, stride, dilation, origin;
} GatheredAxis;

// `x` to `y` are the first elements in the buffers. A task has `rows` pixels of y and `panels` of the weights.
typedef struct {
  long x, weights, y;
  GatheredAxis down, across;
  long images, channels, columns, words, zero, rows, panels;
  long advance, lead;  // for prefetching: about where in x a pixel of y has its last row of taps
} GatheredParams;
