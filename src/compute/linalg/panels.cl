// A group factorises one panel: up to PANEL contiguous columns of a matrix, from their diagonal down, which is row and
// column `first` of the whole. Work-items share the rows of a column. `info` gets the number of the first bad pivot.

#define ITEM ((Index)get_local_id(0))
#define EACH_ROW(i, from, to) \
  ROLLED                      \
  for (Index i = (from) + ITEM; i < (to); i += GROUP)
#define COLUMN(j) (a + (j) * pitch)

#if METHOD == 0

// Takes from so many vectors of column k what the earlier columns account for.
INLINE void update_rows(global Z* a, Index pitch, Index k, Index row, int vectors) {
  T sums[4] = {0};
  ROLLED
  for (Index j = 0; j < k; ++j) {
    const Z factor = conjugate(COLUMN(j)[k]);
    UNROLL
    for (int v = 0; v < vectors; ++v) sums[v] += vector_times(VECTOR_AT(COLUMN(j) + row + v * PER_VECTOR), factor);
  }
  UNROLL
  for (int v = 0; v < vectors; ++v) {
    global Z* own = COLUMN(k) + row + v * PER_VECTOR;
    SET_VECTOR(own, VECTOR_AT(own) - sums[v]);
  }
}

KERNEL cholesky_panel(global Z* a, Placement at, long height, long width, long first, global int* info, long info_at) {
  const Index pitch = at.column;
  a = MATRIX(a, at, group_id());
  info += info_at + group_id();
  ROLLED
  for (Index k = 0; k < width; ++k) {
    Index next = k + ITEM;
    ROLLED
    for (; CPU_STYLE && next + 4 * PER_VECTOR <= height; next += 4 * PER_VECTOR) update_rows(a, pitch, k, next, 4);
    ROLLED
    for (; CPU_STYLE && next + PER_VECTOR <= height; next += PER_VECTOR) update_rows(a, pitch, k, next, 1);
    ROLLED
    for (; next < height; next += GROUP) {
      Z sum = 0;
      ROLLED
      for (Index j = 0; j < k; ++j) sum += times(COLUMN(j)[next], conjugate(COLUMN(j)[k]));
      COLUMN(k)[next] -= sum;
    }
    WAIT_FOR_MATRIX();
    const S square = real_of(COLUMN(k)[k]), root = square_root((T)(square)).s0;
    WAIT_FOR_MATRIX();
    if (ITEM == 0 && !(square > 0) && *info == 0) *info = first + k + 1;
    next = k + ITEM;
    ROLLED
    for (; CPU_STYLE && next + PER_VECTOR <= height; next += PER_VECTOR)
      SET_VECTOR(COLUMN(k) + next, VECTOR_AT(COLUMN(k) + next) / root);
    ROLLED
    for (; next < height; next += GROUP) COLUMN(k)[next] /= root;
    if (ITEM == 0) COLUMN(k)[k] = element(root, 0);
    WAIT_FOR_MATRIX();
  }
}

#elif METHOD == 1

// Rows change places only within the panel. `pivots` counts from 1.
KERNEL lu_panel(global Z* a, Placement at, long height, long width, long first, global int* info, long info_at,
                global int* pivots, Placement pivots_at, int pivoting) {
  SHARED T exchange[GROUP];
  const Index pitch = at.column;
  a = MATRIX(a, at, group_id());
  pivots = MATRIX(pivots, pivots_at, group_id()) + first;
  info += info_at + group_id();
  ROLLED
  for (Index k = 0; k < width; ++k) {
    S best = -1;
    Index row = k;
    EACH_ROW (i, k, pivoting ? height : 0) {
      // A NaN counts as infinite, or a pivot of 0 would hide it.
      const S size = isnan(magnitude(COLUMN(k)[i])) ? INFINITY : magnitude(COLUMN(k)[i]);
      if (size > best) best = size, row = i;
    }
    T top = best;
    JOIN_CLUSTER(S, MAX, top, GROUP, 1, exchange)
    VEC(int) chosen = top.s0 == best ? (int)row : INT_MAX;
    JOIN_CLUSTER(int, MIN, chosen, GROUP, 1, exchange)
    WAIT_FOR_MATRIX();
    EACH_ROW (j, 0, width) {
      const Z held = COLUMN(j)[k];
      COLUMN(j)[k] = COLUMN(j)[chosen.s0];
      COLUMN(j)[chosen.s0] = held;
    }
    WAIT_FOR_MATRIX();
    const Z pivot = COLUMN(k)[k];
    if (ITEM == 0) pivots[k] = first + chosen.s0 + 1;
    if (ITEM == 0 && magnitude(pivot) == 0 && *info == 0) *info = first + k + 1;
    // From here to the end of the step, a row stays with one work-item.
    EACH_ROW (i, k + 1, magnitude(pivot) == 0 ? 0 : height) COLUMN(k)[i] = over(COLUMN(k)[i], pivot);
    ROLLED
    for (Index j = k + 1; j < width; ++j) {
      add_multiple(COLUMN(j) + k + 1, COLUMN(k) + k + 1, -COLUMN(j)[k], height - k - 1, ITEM, GROUP);
    }
    WAIT_FOR_MATRIX();
  }
}

#else

#define CLUSTER (GROUP > PANEL ? GROUP / PANEL : 1)

// Leaves R above the diagonal, with LAPACK's signs. The product of the reflectors is I - V T V*, and both come zeroed.
KERNEL qr_panel(global Z* a, Placement at, long height, long width, global Z* v, Placement v_at, global Z* t,
                Placement t_at) {
  SHARED T exchange[GROUP];
  SHARED Z overlaps[PANEL];
  const Index pitch = at.column;
  a = MATRIX(a, at, group_id());
  v = MATRIX(v, v_at, group_id());
  t = MATRIX(t, t_at, group_id());
  ROLLED
  for (Index k = 0; k < width; ++k) {
    global Z *x = COLUMN(k) + k, *reflector = v + k * v_at.column + k;
    const Index length = height - k;
    const Z head = x[0];
    S largest = 0;
    EACH_ROW (i, 1, length) largest = LARGER(largest, magnitude(x[i]));
    T tail = largest;
    JOIN_CLUSTER(S, MAX, tail, GROUP, 1, exchange)
    // A power of two keeps the squares in range.
    const int exponent =
        clamp(ilogb(fmax(tail.s0, magnitude(head))), IS_FLOAT32 ? -126 : -1022, IS_FLOAT32 ? 126 : 1022);
    const S scale = ldexp((S)1, -exponent);
    EACH_ROW (i, 0, length) reflector[i] = x[i] * scale;
    T squares = inner_product(reflector, reflector, length, ITEM, GROUP);
    JOIN_CLUSTER(S, SUM, squares, GROUP, 1, exchange)
    WAIT_FOR_MATRIX();
    const bool reflects = tail.s0 != 0 || imaginary_of(head) != 0;
    const S beta = -copysign(square_root(squares).s0, real_of(head));
    const Z gap = head * scale - element(beta, 0), tau = reflects ? over(gap, element(-beta, 0)) : (Z)(0);
    const Z inverse = reflects ? over(element(1, 0), gap) : (Z)(0);
    EACH_ROW (i, 0, length) reflector[i] = i == 0 ? element(1, 0) : times(reflector[i], inverse);
    if (ITEM == 0 && reflects) x[0] = element(ldexp(beta, exponent), 0);
    WAIT_FOR_MATRIX();

    // A cluster reflects each later column, and measures each earlier reflector against this one.
    ROLLED
    for (Index start = 0; start < width; start += GROUP / CLUSTER) {
      const Index j = start + ITEM / CLUSTER, rows = j < width && j != k ? length : 0;
      const Index j_or_k = j < width ? j : k;
      T sum =
          inner_product(reflector, j < k ? v + j * v_at.column + k : COLUMN(j_or_k) + k, rows, ITEM % CLUSTER, CLUSTER);
      JOIN_CLUSTER(S, SUM, sum, CLUSTER, 1, exchange)
      const Z along = element(sum.s0, sum.s1);
      if (j < k && ITEM % CLUSTER == 0) overlaps[j] = conjugate(along);
      add_multiple(COLUMN(j_or_k) + k, reflector, -times(conjugate(tau), along), j > k ? rows : 0, ITEM % CLUSTER,
                   CLUSTER);
    }
    WAIT_FOR_MATRIX();
    EACH_ROW (i, 0, k + 1) {
      Z sum = element(i == k ? -ONE : 0, 0);
      ROLLED
      for (Index j = i; j < k; ++j) sum += times(t[i * t_at.row + j], overlaps[j]);
      t[i * t_at.row + k] = -times(tau, sum);
    }
    WAIT_FOR_MATRIX();
  }
}

#endif
