// For CPUs: a task diagonalises one Hermitian matrix, whose largest element is about 1. Householder reflections make it
// tridiagonal, and the QL algorithm with Wilkinson's shifts does the rest. Both also act on the rows of `rotations`,
// which come as the identity. Rows are `pitch` long, in whole vectors, and zero beyond the matrix.

#define MOST_ITERATIONS 60

// Leaves the diagonal in d, and what lies beside it in e. `v` and `w` are rows of scratch memory.
INLINE void reduce_to_band(global Z* a, global Z* rotations, global Z* v, global Z* w, global S* d, global S* e,
                           Index n, Index pitch) {
  ROLLED
  for (Index k = 0; k < n; ++k) {
    // Whole vectors from `from` cover the columns after k, and v is zero before those.
    const Index next = k + 1, from = next / PER_VECTOR * PER_VECTOR, length = pitch - from;
    d[k] = real_of(a[k * pitch + k]);
    e[k] = 0;
    if (next == n) break;
    ROLLED
    for (Index i = from; i < pitch; ++i) v[i] = i > k ? conjugate(a[k * pitch + i]) : (Z)(0);
    const S norm = sqrt(inner_product(v + from, v + from, length, 0, 1).s0), beta = -copysign(norm, real_of(v[next]));
    if (norm < EPSILON * EPSILON) continue;
    const Z gap = v[next] - element(beta, 0), tau = gap / -beta, inverse = over(element(1, 0), gap);
    ROLLED
    for (Index i = next; i < n; ++i) v[i] = i == next ? element(1, 0) : times(v[i], inverse);
    e[k] = beta;

    ROLLED
    for (Index i = 0; i < pitch; ++i) w[i] = 0;
    ROLLED
    for (Index i = next; i < n; ++i) add_multiple(w, rotations + i * pitch, conjugate(v[i]), pitch, 0, 1);
    ROLLED
    for (Index i = next; i < n; ++i) add_multiple(rotations + i * pitch, w, -times(conjugate(tau), v[i]), pitch, 0, 1);

    // With p = tau A v and q = p - tau* (v* p) v / 2, A loses v q* + q v*. As rows, v and w hold the conjugates.
    ROLLED
    for (Index i = from; i < pitch; ++i) {
      v[i] = conjugate(v[i]);
      w[i] = 0;
    }
    ROLLED
    for (Index i = next; i < n; ++i)
      add_multiple(w + from, a + i * pitch + from, times(conjugate(tau), v[i]), length, 0, 1);
    const T along = inner_product(v + from, w + from, length, 0, 1);
    add_multiple(w + from, v + from, times(tau, element(along.s0, along.s1)) / -2, length, 0, 1);
    ROLLED
    for (Index i = next; i < n; ++i) {
      const Z x = conjugate(v[i]), y = conjugate(w[i]);
      ROLLED
      for (Index j = from; j < pitch; j += PER_VECTOR) {
        SET_VECTOR(a + i * pitch + j, VECTOR_AT(a + i * pitch + j) -
                                          (vector_times(VECTOR_AT(w + j), x) + vector_times(VECTOR_AT(v + j), y)));
      }
    }
  }
}

INLINE void diagonalize(global Z* rotations, global S* d, global S* e, Index n, Index pitch) {
  ROLLED
  for (Index first = 0; first < n; ++first) {
    ROLLED
    for (int iteration = 0; iteration < MOST_ITERATIONS; ++iteration) {
      Index last = first;
      while (last + 1 < n && fabs(e[last]) > EPSILON / 2 * (fabs(d[last]) + fabs(d[last + 1]) + 0.0625f)) ++last;
      if (last == first) break;
      const S half_gap = (d[first + 1] - d[first]) / (2 * e[first]);
      S g = d[last] - d[first] + e[first] / (half_gap + copysign(sqrt(half_gap * half_gap + 1), half_gap));
      S sine = 1, cosine = 1, moved = 0;
      ROLLED
      for (Index i = last - 1; i >= first; --i) {
        const S bulge = sine * e[i], kept = cosine * e[i], radius = sqrt(bulge * bulge + g * g);
        const bool vanishes = radius < EPSILON * EPSILON;
        e[i + 1] = radius;
        sine = vanishes ? 0 : bulge / radius;
        cosine = vanishes ? 1 : g / radius;
        const S lower = d[i + 1] - moved, mixed = (d[i] - lower) * sine + 2 * cosine * kept;
        moved = sine * mixed;
        d[i + 1] = lower + moved;
        g = cosine * mixed - kept;
        global Z *p = rotations + i * pitch, *q = p + pitch;
        ROLLED
        for (Index j = 0; j < pitch; j += PER_VECTOR) {
          const T x = VECTOR_AT(p + j), y = VECTOR_AT(q + j);
          SET_VECTOR(p + j, cosine * x - sine * y);
          SET_VECTOR(q + j, sine * x + cosine * y);
        }
      }
      d[first] -= moved;
      e[first] = g;
      e[last] = 0;
    }
  }
}

// `work` is the matrix, the rotations and two more rows; `bands` is [batch, 2, n], and gets the eigenvalues first.
KERNEL tridiagonal(global Z* work, Placement at, global S* bands, long bands_at, long n, Tasks tasks) {
  EACH_TASK (task, tasks) {
    global Z *a = MATRIX(work, at, task), *rotations = a + n * at.row, *v = rotations + n * at.row;
    global S* d = bands + bands_at + task * 2 * n;
    reduce_to_band(a, rotations, v, v + at.row, d, d + n, n, at.row);
    diagonalize(rotations, d, d + n, n, at.row);
  }
}
