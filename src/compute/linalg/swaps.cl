// A task makes the swaps `first` to `end` of an LU factorisation in one column of a matrix, outside those columns
// if they are `skipped`.

#if COMPLEX
typedef JOIN(S, 2) Z;
#else
typedef S Z;
#endif

KERNEL swap_rows(global Z* a, Placement at, long width, global const int* pivots, Placement pivots_at, long first,
                 long end, long skipped, Tasks tasks) {
  EACH_TASK (task, tasks) {
    const long matrix = task / (width - skipped), j = task - matrix * (width - skipped);
    global Z* column = a + at.offset + matrix * at.batch + (j < first ? j : j + skipped) * at.column;
    ROLLED
    for (long i = first; i < end; ++i) {
      const long other = pivots[pivots_at.offset + matrix * pivots_at.batch + i] - 1;
      const Z held = column[i * at.row];
      column[i * at.row] = column[other * at.row];
      column[other * at.row] = held;
    }
  }
}
