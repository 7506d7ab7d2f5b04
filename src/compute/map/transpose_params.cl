enum { TRANSPOSE_RANK = 12 };

typedef struct {
  long from, to, tiles, share, rank, past_cache;
  struct {
    long size, from, to;
  } axis[TRANSPOSE_RANK];
} TransposeParams;
