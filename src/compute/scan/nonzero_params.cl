enum { NONZERO_RANK = 12 };

typedef struct {
  long flags, ends, found;  // offsets
  long length, chunk, rank;
  long sizes[NONZERO_RANK];  // innermost first
} NonzeroParams;
