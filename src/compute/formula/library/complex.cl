// Complex numbers in formulas: a vector of real parts and one of imaginary parts. Branch cuts are NumPy's.

typedef struct {
  T re, im;
} Complex;

INLINE Complex complex_of(T re, T im) {
  const Complex z = {re, im};
  return z;
}
INLINE Complex complex_real(T re) { return complex_of(re, C(0)); }

#define PART_LANE(l) p[(l < count ? l : count - 1) * 2 * step]
INLINE T complex_part(global const S* p, Index step, int count) { return LANEWISE(S, PART_LANE); }

INLINE Complex complex_load(global const S* p, Index step, int count) {
  if (step != 1 || count < W) return complex_of(complex_part(p, step, count), complex_part(p + 1, step, count));
  const T low = MOVE_IN(global, S, p), high = MOVE_IN(global, S, p + W);
  return complex_of((T)(low.even, high.even), (T)(low.odd, high.odd));
}

INLINE void complex_store(global S* p, Index step, int count, Complex z) {
  if (step != 1 || count < W) {
    ROLLED
    for (int l = 0; l < count; ++l) {
      p[2 * l * step] = LANE_OF(S, z.re, l);
      p[2 * l * step + 1] = LANE_OF(S, z.im, l);
    }
    return;
  }
  T low = 0, high = 0;
  low.even = z.re.lo, low.odd = z.im.lo, high.even = z.re.hi, high.odd = z.im.hi;
  MOVE_OUT(global, S, p, low);
  MOVE_OUT(global, S, p + W, high);
}

#define complex_where(m, a, b) complex_of(where(m, (a).re, (b).re), where(m, (a).im, (b).im))
#define complex_equal(a, b) (((a).re == (b).re) & ((a).im == (b).im))
#define complex_less(a, b) (((a).re < (b).re) | (((a).re == (b).re) & ((a).im < (b).im)))
#define complex_nonzero(z) (((z).re != 0) | ((z).im != 0))

INLINE T complex_abs(Complex z) { return hypot(z.re, z.im); }
INLINE Complex complex_conj(Complex z) { return complex_of(z.re, -z.im); }
INLINE Complex complex_add(Complex a, Complex b) { return complex_of(a.re + b.re, a.im + b.im); }
INLINE Complex complex_subtract(Complex a, Complex b) { return complex_of(a.re - b.re, a.im - b.im); }
INLINE Complex complex_shift(Complex z, S by) { return complex_of(z.re + by, z.im); }
INLINE Complex complex_scale(Complex z, T by) { return complex_of(z.re * by, z.im * by); }
INLINE Complex complex_negate(Complex z) { return complex_of(-z.re, -z.im); }
INLINE Complex complex_times_i(Complex z) { return complex_of(-z.im, z.re); }
INLINE Complex complex_over_i(Complex z) { return complex_of(z.im, -z.re); }
INLINE Complex complex_multiply(Complex a, Complex b) {
  return complex_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}
INLINE Complex complex_square(Complex z) { return complex_multiply(z, z); }

// The divisor is scaled first, so that its square stays in range.
INLINE Complex complex_divide(Complex a, Complex b) {
  const T size = fmax(fabs(b.re), fabs(b.im));
  const Complex unit = complex_of(b.re / size, b.im / size), top = complex_multiply(a, complex_conj(unit));
  const T bottom = b.re * unit.re + b.im * unit.im;
  return complex_where(size == 0, complex_of(a.re / size, a.im / size), complex_of(top.re / bottom, top.im / bottom));
}
INLINE Complex complex_reciprocal(Complex z) { return complex_divide(complex_real(C(1)), z); }

// What a gradient becomes through a function with this derivative.
INLINE Complex complex_chain(Complex dy, Complex slope) { return complex_multiply(dy, complex_conj(slope)); }

INLINE Complex complex_sign(Complex z) {
  const T size = where(complex_nonzero(z), complex_abs(z), 1);
  return complex_of(z.re / size, z.im / size);
}

// The root of unity exp(2 pi i part / whole). The nearer way round keeps the angle's error small.
INLINE Complex complex_twiddle(VEC(long) part, VEC(long) whole) {
  const VEC(long) rest = (part % whole + whole) % whole;
  const T halves = CONVERT(S, 2 * (2 * rest > whole ? rest - whole : rest)) / CONVERT(S, whole);
  return complex_of(cospi(halves), sinpi(halves));
}

INLINE Complex complex_exp(Complex z) {
  const T size = exp(z.re);
  return complex_of(size * cosine(z.im), where(z.im == 0, z.im, size * sine(z.im)));
}
INLINE Complex complex_expm1(Complex z) {
  return complex_of(expm1(z.re) * cosine(z.im) - 2 * square(sine(z.im / 2)), complex_exp(z).im);
}
INLINE Complex complex_log(Complex z) { return complex_of(log(complex_abs(z)), atan2(z.im, z.re)); }
INLINE Complex complex_log1p(Complex z) {
  const Complex plain = complex_log(complex_shift(z, 1));
  return complex_of(where(complex_abs(z) < C(0.5), log1p(z.re * (2 + z.re) + z.im * z.im) / 2, plain.re), plain.im);
}

// Of the two forms, the one whose exponential cannot overflow.
INLINE Complex complex_sigmoid(Complex z) {
  const Complex small = complex_exp(complex_where(z.re < 0, z, complex_negate(z)));
  return complex_divide(complex_where(z.re < 0, small, complex_real(C(1))), complex_shift(small, 1));
}

INLINE Complex complex_sqrt(Complex z) {
  const T big = sqrt(fabs(z.re) / 2 + complex_abs(z) / 2), small = where(big == 0, 0, fabs(z.im) / (2 * big));
  return complex_of(where(z.re < 0, small, big), copysign(where(z.re < 0, big, small), z.im));
}

INLINE Complex complex_power(Complex z, Complex exponent) {
  const Complex general = complex_exp(complex_multiply(exponent, complex_log(z)));
  const Complex nonzero = complex_where(~complex_nonzero(z) & (exponent.re > 0), complex_real(C(0)), general);
  return complex_where(complex_nonzero(exponent), nonzero, complex_real(C(1)));
}

INLINE Complex complex_sinh(Complex z) { return complex_of(sinh(z.re) * cosine(z.im), cosh(z.re) * sine(z.im)); }
INLINE Complex complex_cosh(Complex z) { return complex_of(cosh(z.re) * cosine(z.im), sinh(z.re) * sine(z.im)); }
INLINE Complex complex_tanh(Complex z) {
  const T re = clip(z.re, C(-40), C(40)), bottom = square(sinh(re)) + square(cosine(z.im));
  return complex_of(sinh(re) * cosh(re) / bottom, sine(z.im) * cosine(z.im) / bottom);
}
INLINE Complex complex_sin(Complex z) { return complex_over_i(complex_sinh(complex_times_i(z))); }
INLINE Complex complex_cos(Complex z) { return complex_cosh(complex_times_i(z)); }
INLINE Complex complex_tan(Complex z) { return complex_over_i(complex_tanh(complex_times_i(z))); }

// The inverses follow Kahan, "Branch cuts for complex elementary functions".
INLINE Complex complex_root_below(Complex z) { return complex_sqrt(complex_shift(complex_negate(z), 1)); }
INLINE Complex complex_root_above(Complex z) { return complex_sqrt(complex_shift(z, 1)); }
INLINE Complex complex_asin(Complex z) {
  const Complex below = complex_root_below(z), above = complex_root_above(z);
  return complex_of(atan2(z.re, complex_multiply(below, above).re), asinh(complex_chain(above, below).im));
}
INLINE Complex complex_acos(Complex z) {
  return complex_of(2 * atan2(complex_root_below(z).re, complex_root_above(z).re), -complex_asin(z).im);
}
INLINE Complex complex_acosh(Complex z) {
  const Complex angle = complex_acos(z);
  return complex_of(fabs(angle.im), copysign(angle.re, z.im));
}
INLINE Complex complex_asinh(Complex z) { return complex_over_i(complex_asin(complex_times_i(z))); }
INLINE Complex complex_atanh(Complex z) {
  return complex_scale(complex_subtract(complex_log1p(z), complex_log1p(complex_negate(z))), C(0.5));
}
INLINE Complex complex_atan(Complex z) { return complex_over_i(complex_atanh(complex_times_i(z))); }
// sqrt(1 - z^2)
INLINE Complex complex_sqrt_one_minus_square(Complex z) {
  return complex_multiply(complex_root_below(z), complex_root_above(z));
}
