enum { RANGE_RANK = 5 };
enum { OF_A, OF_B, OF_C };
// The range of which each entry of the batch has a part of its own.
enum { NOT_RAGGED, RAGGED_M, RAGGED_K };

// The first elements in the buffers of a, b and c.
typedef struct {
  long a, b, c;
} GemmBases;

// The rest is the CPU style's. gpu/indices.cl has the GPU's.

enum {
  STRIP_ROWS = 6,  // of a, that blocks.cl multiplies at a time
  MOST_BLOCK_COLUMNS = 512,
  ROW_PADDING = 16,  // after each packed row of a
  GEMV_COLUMNS = 4,  // dot products at a time
  GEMV_STRIP = 128,  // vectors of columns for each work-item
  MOST_PACKED_RUNS = 128,
};

typedef struct {
  long count, rank, size[RANGE_RANK];
  struct {
    long along[RANGE_RANK];
  } stride[3];
} CpuRange;

typedef struct {
  CpuRange batch, m, n, k;
  long offset[3];
  long end[2];      // one past the last element that a and b may read, from their offsets
  long along_k[2];  // whether a and b are best read along k
  long share_m, share_n, share_k, split_stride, block_m, block_k;
} CpuGemmParams;

typedef struct {
  long values, scales, columns, depth, group;
} QuantizedParams;

typedef struct {
  CpuRange batch, m, k;
} PackedRanges;
