// A task adds up some vectors of the rows of x that the entries of one row of the sparse matrix name. With a SIGN of 1
// or -1 it keeps the largest or the smallest.

#define VECTORS (CPU_STYLE ? 4 : 1)
#define AHEAD 8

KERNEL sparse_product(global const long* starts, long starts_offset, global const long* order, long order_offset,
                      global const long* columns, long columns_offset, global const S* values, long values_offset,
                      global const Stored* x, long x_offset, global Stored_out* out, long out_offset, long width,
                      long entries, Tasks tasks) {
  const long pieces = (width + VECTORS * W - 1) / (VECTORS * W);
  order += order_offset;
  columns += columns_offset;
  EACH_TASK (task, tasks) {
    const long row = task / pieces, feature = (task - row * pieces) * VECTORS * W,
               end = starts[starts_offset + row + 1];
    T totals[VECTORS];
    UNROLL
    for (int v = 0; v < VECTORS; ++v) totals[v] = 0;
    bool first = true;
    ROLLED
    for (long i = starts[starts_offset + row]; i < end; ++i) {
      if (CPU_STYLE && i + 2 * AHEAD < entries) {
        PREFETCH(columns + order[i + 2 * AHEAD]);
        UNROLL
        for (int v = 0; v < VECTORS; v += 2)
          PREFETCH(x + x_offset + columns[order[i + AHEAD]] * width + feature + v * W);
      }
      const long entry = order[i], column = columns[entry];
      if (column < 0) continue;
      UNROLL
      for (int v = 0; v < VECTORS; ++v) {
        if (feature + v * W >= width) continue;
        T term = load(x + x_offset + column * width + feature + v * W, 1, lanes_for(width - feature - v * W));
        if (WEIGHTED) term *= values[values_offset + entry];
        totals[v] = SIGN == 0  ? totals[v] + term
                    : first    ? term
                    : SIGN > 0 ? LARGER(totals[v], term)
                               : SMALLER(totals[v], term);
      }
      first = false;
    }
    UNROLL
    for (int v = 0; v < VECTORS; ++v) {
      if (feature + v * W < width)
        store_out(out + out_offset + row * width + feature + v * W, 1, lanes_for(width - feature - v * W), totals[v]);
    }
  }
}
