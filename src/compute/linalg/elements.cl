// A matrix's elements Z, which are real or, if COMPLEX, pairs. A vector T holds PER_VECTOR of them.

#if COMPLEX
typedef JOIN(S, 2) Z;
#define PER_VECTOR (W / 2)
INLINE Z element(S re, S im) { return (Z)(re, im); }
INLINE S real_of(Z z) { return z.x; }
INLINE S imaginary_of(Z z) { return z.y; }
INLINE Z times(Z a, Z b) { return (Z)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
INLINE T times_i(T x) { return pairs_times_i(x); }
INLINE T vector_times(T x, Z a) { return x * a.x + times_i(x) * a.y; }
#else
typedef S Z;
#define PER_VECTOR W
INLINE Z element(S re, S im) { return re; }
INLINE S real_of(Z z) { return z; }
INLINE S imaginary_of(Z z) { return 0; }
INLINE Z times(Z a, Z b) { return a * b; }
INLINE T times_i(T x) { return 0; }
INLINE T vector_times(T x, Z a) { return x * a; }
#endif

#define EPSILON (IS_FLOAT32 ? 0x1p-23f : 0x1p-52f)

INLINE Z conjugate(Z z) { return element(real_of(z), -imaginary_of(z)); }
// As LAPACK compares pivots.
INLINE S magnitude(Z z) { return COMPLEX ? fabs(real_of(z)) + fabs(imaginary_of(z)) : fabs(real_of(z)); }
INLINE S rounded_quotient(S a, S b) { return divided((T)(a), (T)(b)).s0; }

// A number over itself is exactly 1, so that equal rows cancel.
INLINE Z over(Z a, Z b) {
  if (!COMPLEX) return element(rounded_quotient(real_of(a), real_of(b)), 0);
  if (real_of(a) == real_of(b) && imaginary_of(a) == imaginary_of(b) && magnitude(b) != 0) return element(1, 0);
  const Z unit = conjugate(b) / magnitude(b);
  return times(a, unit) / real_of(times(b, unit));
}

#define VECTOR_AT(p) MOVE_IN(global, S, (global const S*)(p))
#define SET_VECTOR(p, x) MOVE_OUT(global, S, (global S*)(p), x)
#define MATRIX(base, placement, number) ((base) + (placement).offset + (number) * (placement).batch)

// Work-items pass their results on through the matrix itself.
#if CPU_STYLE
#define WAIT_FOR_MATRIX()
#else
#define WAIT_FOR_MATRIX() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

// y += factor * x, by one member of a cluster.
INLINE void add_multiple(global Z* y, global const Z* x, Z factor, Index length, Index member, Index members) {
  Index i = member;
  ROLLED
  for (; CPU_STYLE && i + PER_VECTOR <= length; i += PER_VECTOR) {
    SET_VECTOR(y + i, VECTOR_AT(y + i) + vector_times(VECTOR_AT(x + i), factor));
  }
  ROLLED
  for (; i < length; i += members) y[i] += times(factor, x[i]);
}

// A member's share of the sum of conjugate(x) * y, in the first two lanes. It adds in stretches, which rounds less.
INLINE T inner_product(global const Z* x, global const Z* y, Index length, Index member, Index members) {
  Z total = 0;
  ROLLED
  for (Index i = member; i < length;) {
    const Index end = min(length, i + 64 * (CPU_STYLE ? PER_VECTOR : members));
    T re = 0, im = 0;
    ROLLED
    for (; CPU_STYLE && i + PER_VECTOR <= end; i += PER_VECTOR) {
      re += VECTOR_AT(x + i) * VECTOR_AT(y + i);
      if (COMPLEX) im += times_i(VECTOR_AT(x + i)) * VECTOR_AT(y + i);
    }
    Z sum = element(sum_of_lanes(re), sum_of_lanes(im));
    ROLLED
    for (; i < end; i += members) sum += times(conjugate(x[i]), y[i]);
    total += sum;
  }
  T lanes = 0;
  lanes.s0 = real_of(total);
  lanes.s1 = imaginary_of(total);
  return lanes;
}
