typedef struct {
  long offset, batch, channel, row, column, height, width, end;
} CpuImage;

typedef struct {
  CpuImage x, y, filter;
  long origin_y, origin_x, channels;
  long units, bands, columns, tiles, share, chunks;
} DepthwiseCpuParams;

typedef struct {
  long x, taps, y, channels, height, width, out_height, out_width, top, left, down, across, zero;
} DepthwiseNhwcParams;
