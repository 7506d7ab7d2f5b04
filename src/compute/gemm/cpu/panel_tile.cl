// A tile of ROWS x VECTORS sums, as wide as a panel of packed weights. The last panel may be NARROW: less than a
// vector.

#define WIDTH (VECTORS * W)
#define EACH_SUM(r, v)                  \
  UNROLL                                \
  for (int r = 0; r < ROWS; ++r) UNROLL \
  for (int v = 0; v < VECTORS; ++v)

INLINE void prefetch_row(global Stored_out* c, long at, const Epilogue* epilogue) {
  UNROLL
  for (int i = 0; i < WIDTH; i += 64 / sizeof(Stored_out)) {
    PREFETCH(c + at + i);
    prefetch_operands(epilogue, at + i);
  }
}

// The last vector of a row overlaps the one before, rather than being partly used.
INLINE void store_row(const S* sums, global Stored_out* c, long at, long column, int count, const Epilogue* epilogue) {
  if (NARROW && count < W) {
    store_out(c + at, 1, count, finish(epilogue, MOVE_IN(private, S, sums), at, column, count));
    return;
  }
  UNROLL
  for (int v = 0; v < VECTORS; ++v) {
    const int i = min(v * W, count - W);
    store_out(c + at + i, 1, W, finish(epilogue, MOVE_IN(private, S, sums + i), at + i, column + i, W));
  }
}
