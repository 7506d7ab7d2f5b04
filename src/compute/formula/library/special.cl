// Special functions that OpenCL lacks. Series and recurrences are from Abramowitz and Stegun's handbook.

#define SPECIAL_EPSILON (DOUBLE ? C(0x1p-54f) : C(0x1p-25f))
// B(2k), for Euler-Maclaurin tails.
#define BERNOULLI {C(1) / 6, C(-1) / 30, C(1) / 42, C(-1) / 30, C(5) / 66, C(-691) / 2730, C(7) / 6, C(-3617) / 510}
#define BERNOULLI_TERMS 8

INLINE T special_digamma(T x) {
  const T bernoulli[] = BERNOULLI;
  T y = where(x < 0, 1 - x, x), sum = 0, tail = 0;
  ROLLED
  for (int i = 0; i < 10; ++i) {
    sum -= where(y < 10, 1 / y, 0);
    y += number(y < 10);
  }
  UNROLL
  for (int k = BERNOULLI_TERMS; k > 0; --k) tail = (tail + bernoulli[k - 1] / (2 * k)) / square(y);
  const T positive = sum + log(y) - 1 / (2 * y) - tail, offset = x - rint(x);
  return where(x < 0, where(offset == 0, NAN, positive - PI / tan(PI * offset)), positive);
}

INLINE T special_inverse_power(T q, int s) {
  T product = 1;
  ROLLED
  for (int i = 0; i < s; ++i) product *= q;
  return 1 / product;
}

// The sum of (q + k)^-s over k from 0, for q >= 0 and a whole s >= 2.
OUTLINE T special_zeta(int s, T q) {
  const T bernoulli[] = BERNOULLI;
  T sum = 0;
  ROLLED
  for (int i = 0; i < 12; ++i, q += 1) sum += special_inverse_power(q, s);
  T tail = q / (s - 1) + C(0.5), factor = s / (2 * q);
  UNROLL
  for (int k = 1; k <= BERNOULLI_TERMS; ++k) {
    tail += bernoulli[k - 1] * factor;
    factor *= C(s + 2 * k - 1) * C(s + 2 * k) / (C((2 * k + 1) * (2 * k + 2)) * square(q));
  }
  return where(isinf(q), 0, sum + special_inverse_power(q, s) * tail);
}

// `order` is the same in all lanes, and at least 1.
INLINE T special_polygamma(T x, T order) {
  const int s = (int)order.s0 + 1;
  const S sign = s % 2 == 0 ? 1 : -1;
  T sum = special_zeta(s, where(x < 0, 1 - x, x));
  if (any(x < 0)) {  // the sum over all integers is periodic
    const T part = x - floor(x);
    sum = where(x < 0, special_zeta(s, part) + sign * (special_zeta(s, ceil(x) - x + number(part == 0)) - sum), sum);
  }
  S factorial = 1;
  ROLLED
  for (int i = 2; i < s; ++i) factorial *= i;
  return sign * factorial * sum;
}

// Winitzki's estimate, refined by Halley's method. Near 1 it is erfc that has the digits.
INLINE T special_erfinv(T x) {
  const T size = fabs(x), logarithm = log1p(-size) + log1p(size), middle = C(4.3307) + logarithm / 2;
  T y = sqrt(larger(sqrt(square(middle) - logarithm / C(0.147)) - middle, C(0)));
  ROLLED
  for (int i = 0; i < (DOUBLE ? 3 : 2); ++i) {
#if CPU_STYLE  // where our quick erfc would cost five units in the last place
    const T excess = where(size < C(0.5), erf(y) - size, (1 - size) - erfc(y));
#else
    const T excess = where(size < C(0.5), error_function(y) - size, (1 - size) - complementary_erf(y));
#endif
    const T step = excess * exp(square(y)) * C(0.886226925452758014);
    y -= step / (1 + y * step);
  }
  return copysign(where(size == 1, INFINITY, y), x);
}

// exp(-|x|) I(order, |x|), for order 0 or 1: the power series while that is short, and then the asymptotic one.
INLINE T special_bessel(T x, int order) {
  const S crossover = DOUBLE ? 20 : 10;
  const T size = fabs(x), small = smaller(size, C(crossover)), large = larger(size, C(crossover));
  T near = 1, far = 1;
  ROLLED
  for (int k = DOUBLE ? 38 : 18; k > 0; --k) {
    near = 1 + near * square(small) * ((S)1 / (4 * k * (k + order)));
    far = 1 + far * (1 / large) * ((S)((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
  }
  return where(size < crossover, near * exp(-small) * (order == 0 ? C(1) : small / 2), far / sqrt(2 * PI * large));
}
INLINE T special_i0e(T x) { return special_bessel(x, 0); }
INLINE T special_i1e(T x) { return copysign(special_bessel(x, 1), x); }
// Multiplies by exp(|x|) in two halves, which overflow no sooner than the result.
INLINE T special_unscaled(T scaled, T x) { return scaled * exp(fabs(x) / 2) * exp(fabs(x) / 2); }

// x^a exp(-x) / gamma(a). For a large a the terms of its logarithm would cancel, so Stirling's series takes over.
INLINE T special_gamma_density(T a, T x) {
  const T bernoulli[] = BERNOULLI;
  T tail = 0;
  UNROLL
  for (int k = BERNOULLI_TERMS; k > 0; --k) tail = tail / square(a) + bernoulli[k - 1] / (2 * k * (2 * k - 1));
  const T excess = (x - a) / a, logarithm = where(excess < C(-0.5), log(x / a), log1p(excess));
  return where(a < 10, exp(a * log(x) - x - lgamma(a)), exp(a * (logarithm - excess) - tail / a) * sqrt(a / (2 * PI)));
}

// The regularised upper incomplete gamma function: a series below the mean, and Lentz's continued fraction above it.
INLINE T special_gammaincc(T a, T x) {
  const VEC(JOIN(MASK_, S)) below = x < a + 1;
  VEC(JOIN(MASK_, S)) open = (a > 0) & (x > 0) & isfinite(a) & isfinite(x);
  T term = 1 / a, series = term, b = x + 1 - a, c = INFINITY, d = 1 / b, fraction = d;
  ROLLED
  for (int i = 1; i < 100000 && any(open); ++i) {
    term *= x / (a + i);
    b += 2;
    d = 1 / (b + i * (a - i) * d);
    c = b + i * (a - i) / c;
    series = where(open, series + term, series);
    fraction = where(open, fraction * c * d, fraction);
    open &= where(below, term / series, fabs(c * d - 1) / 8) > SPECIAL_EPSILON;
  }
  const T density = special_gamma_density(a, x), usual = where(below, 1 - density * series, density * fraction);
  const T edge = where(((x == 0) & (a > 0)) | (isinf(a) & isfinite(x)), 1, where((x > 0) & isfinite(a), 0, NAN));
  return where((a < 0) | (x < 0), NAN, where((a == 0) | (x == 0) | isinf(a) | isinf(x), edge, usual));
}

// The largest power of two that is no larger than a positive normal number.
INLINE T special_binade(T x) { return AS(S, AS(JOIN(MASK_, S), x) & AS(JOIN(MASK_, S), C(INFINITY))); }
