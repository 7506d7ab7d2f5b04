// One-sided Jacobi rotations. A row has `length` vectors of a matrix and then, up to `span`, those of the rotations so
// far. Pairs of rows turn until they are orthogonal or, if HERMITIAN, until each is so to the other's second part.
//
// Rows come in blocks of BLOCK. In step s the blocks i and j with i + j = s (modulo their number) meet, and within
// those the rows do in the same way, BLOCK pairs at once. A cluster takes a pair, but a CPU takes one in each lane.
// A group runs all `sweeps` of a matrix, or with none the one meeting of a step.

#define CLUSTER (CPU_STYLE ? 1 : GROUP / BLOCK)
#define OWN_PAIRS (CPU_STYLE ? BLOCK : 1)

// This member's share of the pair's 2 x 2 matrix: its diagonal, then the real and imaginary part above that.
INLINE T products(global const T* p, global const T* q, Index length, Index count) {
  T alpha = 0, beta = 0, re = 0, other = 0, im = 0;
  ROLLED
  for (Index i = get_local_id(0) % CLUSTER; i < count; i += CLUSTER) {
    const T x = p[i], y = q[i], u = HERMITIAN ? p[length + i] : x, v = HERMITIAN ? q[length + i] : y;
    alpha += x * u;
    beta += y * v;
    re += x * v;
    if (HERMITIAN) other += y * u;
    if (COMPLEX) im += HERMITIAN ? times_i(v) * x + times_i(y) * u : times_i(v) * x;
  }
  const S share = HERMITIAN ? 0.5f : 1;
  T sums = 0;
  sums.s0 = sum_of_lanes(alpha);
  sums.s1 = sum_of_lanes(beta);
  sums.s2 = sum_of_lanes(re + other) * share;
  if (COMPLEX) sums.s3 = sum_of_lanes(im) * share;
  return sums;
}

// By small corrections, as Rutishauser does, so that the rows keep their lengths.
INLINE void rotate_rows(global T* p, global T* q, Index count, Z sine, S versine) {
  ROLLED
  for (Index i = get_local_id(0) % CLUSTER; i < count; i += CLUSTER) {
    const T x = p[i], y = q[i];
    p[i] = x - (vector_times(y, sine) + x * versine);
    q[i] = y + (vector_times(x, conjugate(sine)) - y * versine);
  }
}

#define FIRST_ROW(l) (block * BLOCK + (CPU_STYLE ? (l) : (Index)get_local_id(0) / CLUSTER))
#define SECOND_ROW(l) (partner * BLOCK + ((round - FIRST_ROW(l)) & (BLOCK - 1)))

COMBINING_KERNEL jacobi(global T* rows, long offset, long height, long length, long span, long sweeps, long only_step,
                        global int* unsettled, long unsettled_at) {
  SHARED T exchange[GROUP];
  const Index blocks = (height + BLOCK - 1) / BLOCK, only_block = sweeps > 0 ? 0 : group_id() % blocks;
  const Index meetings = sweeps > 0 ? blocks * blocks : 1;
  rows += offset + (sweeps > 0 ? group_id() : group_id() / blocks) * height * span;
  T moved;
  Index sweep = 0;
  do {
    moved = 0;
    ROLLED
    for (Index meeting = 0; meeting < meetings; ++meeting) {
      const Index block = only_block + meeting % blocks,
                  partner = (only_step + meeting / blocks + blocks - block) % blocks;
      ROLLED
      for (Index round = 0; round < (block <= partner ? BLOCK : 0); ++round) {
        T alpha = 0, beta = 0, re = 0, im = 0;
        UNROLL
        for (int l = 0; l < OWN_PAIRS; ++l) {
          const Index p = FIRST_ROW(l), q = SECOND_ROW(l);
          T sums = products(rows + p * span, rows + q * span, length, p < q && q < height ? length : 0);
          JOIN_CLUSTER(S, SUM, sums, CLUSTER, 1, exchange)
          LANE_OF(S, alpha, l) = sums.s0;
          LANE_OF(S, beta, l) = sums.s1;
          LANE_OF(S, re, l) = sums.s2;
          LANE_OF(S, im, l) = sums.s3;
        }
        // The matrix's largest element is about 1. Far below its rounding errors, nothing needs to settle.
        const T size = COMPLEX ? hypot(re, im) : fabs(re), noise = C(EPSILON * EPSILON);
        const T scale =
            HERMITIAN ? fmax(fmax(fabs(alpha), fabs(beta)), noise) : fmax(sqrt(alpha), noise) * fmax(sqrt(beta), noise);
        moved = where(size > (HERMITIAN ? fmax(scale, C(0.25)) : scale) * C(4 * EPSILON), 1, moved);
        const T unit = 1 / fmax(fabs(beta - alpha), size), gap = (beta - alpha) * unit, twice = 2 * size * unit;
        const T tangent = copysign(twice / (fabs(gap) + sqrt(gap * gap + twice * twice)), gap);
        const T secant = sqrt(1 + tangent * tangent), sine = tangent / secant, versine = sine * tangent / (1 + secant);
        const T rotates = where(size > scale * C(EPSILON / 2), 1, 0), sine_re = sine * (re / size),
                sine_im = sine * (im / size);
        if (HERMITIAN) WAIT_FOR_MATRIX();  // another member may turn what this one has read of the second parts
        UNROLL
        for (int l = 0; l < OWN_PAIRS; ++l) {
          rotate_rows(rows + FIRST_ROW(l) * span, rows + SECOND_ROW(l) * span, LANE_OF(S, rotates, l) != 0 ? span : 0,
                      element(LANE_OF(S, sine_re, l), LANE_OF(S, sine_im, l)), LANE_OF(S, versine, l));
        }
        WAIT_FOR_MATRIX();
      }
    }
    moved = sum_of_lanes(moved);
    JOIN_CLUSTER(S, MAX, moved, GROUP, 1, exchange)
  } while (moved.s0 != 0 && ++sweep < sweeps);
  if (get_local_id(0) == 0 && moved.s0 != 0) unsettled[unsettled_at + group_id()] = 1;
}
