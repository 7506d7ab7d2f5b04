// Functions on T that formulas may call, beside OpenCL's own.

INLINE T square(T x) { return x * x; }
INLINE T larger(T a, T b) { return LARGER(a, b); }
INLINE T smaller(T a, T b) { return SMALLER(a, b); }
// Unlike clamp, this keeps a NaN.
INLINE T clip(T x, T low, T high) { return where(x < low, low, where(x > high, high, x)); }

// clip(rint(x)) for small bounds in four instructions. NaN gives the lower one.
INLINE T nearest_level(T x, T low, T high) {
  const T above = where(x > low, x, low), inside = where(above < high, above, high);
#ifdef STORES_LEVELS
  return inside;  // which to_level() rounds
#else
  const T carrier = C(IS_FLOAT32 ? 0x1.8p23f : 0x1.8p52f);
  return (inside + carrier) - carrier;
#endif
}

// What has no weight adds nothing, even if it is infinite.
INLINE T weighted(T x, T weight) { return where(weight == 0, 0, x * weight); }
// A step of the chain rule, where a factor of zero outweighs an infinite one.
INLINE T chain_rule(T inner, T outer) { return where((inner == 0) | (outer == 0), 0, inner * outer); }
// A mask as 1 or 0.
#define number(m) where(m, ONE, 0)

#if FLOATING

#define DOUBLE (sizeof(S) == 8)
#define PI C(3.14159265358979323846)

// Sets `result` to a scalar expression of LANE(x).
#define LANE(x) LANE_OF(S, x, l)
#define LANE_BY_LANE(result, expression) \
  ROLLED                                 \
  for (int l = 0; l < W; ++l) LANE_OF(S, result, l) = expression

#define DEFINE_SCALAR_FOR_DOUBLES(name, function)                 \
  INLINE T name(T x, T y) {                                       \
    if (!(DOUBLE && QUIRK_DOUBLE_VECTORS)) return function(x, y); \
    T result;                                                     \
    LANE_BY_LANE(result, function(LANE(x), LANE(y)));             \
    return result;                                                \
  }
DEFINE_SCALAR_FOR_DOUBLES(power, pow)
DEFINE_SCALAR_FOR_DOUBLES(exact_fmod, fmod)

// For where users can tell a last bit, as in ceil(21 / 7). Where the device's own quotients and roots may be a few
// units off, one step of Newton's method with an exact residual makes those exact that can be.
#ifdef INEXACT_DIVISION
INLINE T divided(T x, T y) {
  const T rough = x / y, refined = rough + fma(-rough, y, x) / y;
  return where(isnormal(rough) & isfinite(refined), DOUBLE ? rough : refined, rough);
}
INLINE T square_root(T x) {
  const T rough = sqrt(x), refined = rough + fma(-rough, rough, x) / (2 * rough);
  return where(isnormal(rough) & isfinite(refined), DOUBLE ? rough : refined, rough);
}
#else
INLINE T divided(T x, T y) { return x / y; }
INLINE T square_root(T x) { return sqrt(x); }
#endif

INLINE T saturating_tanh(T x) {
  if (!QUIRK_SHORT_TANH) return tanh(x);
  return where(fabs(x) > (DOUBLE ? C(19.1) : C(9.1)), copysign(C(1), x), tanh(x));
}

// A CPU driver's exp, erf and erfc take several times as long as these, which are for float32. The polynomials are
// minimax fits. exp and erf are within two units in the last place, and erfc within six.
#if CPU_STYLE && IS_FLOAT32
INLINE T exponential(T x) {
  // Vanishing lanes must not pass through subnormal numbers, which are slow.
  const VEC(int) vanishes = x < -104.0f;
  x = AS(float, AS(int, where(x > 89.0f, 89, x)) & ~vanishes);
  const T shifted = x * 1.44269504f + 0x1.8p23f, n = shifted - 0x1.8p23f;
  const T r = n * -1.42860677e-6f + (n * -0.693145752f + x);
  const T r2 = r * r;
  const T rest = (0.0013814558f * r2 + (0.00836873613f * r + 0.041668389f)) * r2 + (0.166665211f * r + 0.49999994f);
  // 2^n in two factors, as it may lie beyond the normal numbers.
  const VEC(uint) first = AS(uint, shifted) >> 1 << 23, second = (AS(uint, shifted) << 23) - first;
  const T result = (rest * r2 + r + 1) * AS(float, first + 0x3f800000u) * AS(float, second + 0x3f800000u);
  return AS(float, AS(int, result) & ~vanishes);
}

// exp(x * x) * erfc(x), from 0 to where erfc vanishes.
INLINE T scaled_erfc(T x) {
  const T t = 2 / (2 + x), u = t - 0.5f, u2 = u * u;
  const T upper = (-0.0590979196f * u2 + (0.0483248942f * u + 0.0953287259f)) * u2 + (-0.103000596f * u - 0.171868056f);
  return t * ((upper * u2 + (0.145740911f * u + 0.558939219f)) * u2 + (0.687160969f * u + 0.510791361f));
}

INLINE T normal_cdf(T x) {
  const T tail = exponential(x * x * -0.5f) * (0.5f * scaled_erfc(fabs(x) * 0.707106781f));
  return where(x < 0, tail, 1 - tail);
}

INLINE T complementary_erf(T x) {
  const T size = where(fabs(x) > 11, 11, fabs(x));
  T scaled = scaled_erfc(size);
  // The square of the upper twelve bits is exact, and the rest is so small that four terms give its exp.
  const T upper = AS(float, AS(int, size) & -4096), rest = (upper - size) * (upper + size);
  scaled += scaled * rest * (1 + rest * (0.5f + rest * (0.166666667f + rest * 0.0416666667f)));
  const T tail = where(x == 0, 1, exponential(-upper * upper) * scaled);
  return where(x < 0, 2 - tail, tail);
}

INLINE T error_function(T x) {
  const T s = where(fabs(x) < 1, x * x, 0);
  const T series =
      ((((7.85385782e-5f * s - 0.000801019254f) * s + 0.00518832775f) * s - 0.026853811f) * s + 0.112835854f) * s -
      0.37612626f;
  const T far = 1 - complementary_erf(where(fabs(x) > 5, 5, fabs(x)));
  return where(fabs(x) < 1, x * (series * s + 0.128379167f) + x, where(x < 0, -far, far));
}
#else
#define exponential exp
#if QUIRK_CASTS_SPILL  // libclc 22 makes the vector forms of these through an array
#define ERF_LANE(l) erf(LANE_OF(S, x, l))
#define ERFC_LANE(l) erfc(LANE_OF(S, x, l))
INLINE T error_function(T x) { return LANEWISE(S, ERF_LANE); }
INLINE T complementary_erf(T x) { return LANEWISE(S, ERFC_LANE); }
#else
#define error_function erf
#define complementary_erf erfc
#endif
INLINE T normal_cdf(T x) { return complementary_erf(-x * C(0.70710678118654752)) / 2; }
#endif

INLINE T normal_density(T x) { return exponential(x * x * -0.5f) * C(0.39894228040143268); }

// The e of x = m * 2^e with m from 1 up to 2, or 0 if there is none; and x * 2^e.
INLINE T exponent_of(T x) { return where(isfinite(x) & (x != 0), CONVERT(S, ilogb(x)), 0); }
INLINE T scaled(T x, T e) { return ldexp(x, CONVERT(int, clip(e, C(-4096), C(4096)))); }

// log(1 + exp(x)), without overflow.
INLINE T softplus(T x) { return larger(x, C(0)) + log1p(exponential(-fabs(x))); }

// Takes the sign of y. A float quotient is not to be trusted here, but fmod is exact.
INLINE T modulo(T x, T y) {
  const T rest = exact_fmod(x, y);
  return where(rest == 0, copysign(C(0), y), where((rest < 0) != (y < 0), rest + y, rest));
}

INLINE T quotient(T x, T y) { return where(isinf(x) | (y == 0), x / y, rint(divided(x - exact_fmod(x, y), y))); }

INLINE T floor_quotient(T x, T y) {
  const T rest = exact_fmod(x, y), whole = rint(divided(x - rest, y)) - number((rest != 0) & ((rest < 0) != (y < 0)));
  return where(y == 0, x / y, where(whole == 0, copysign(C(0), x / y), whole));
}

// exp never overflows here, so both tails keep their precision.
INLINE T sigmoid(T x) {
  const T decay = exponential(-fabs(x));
  return where(x < 0, decay, 1) / (1 + decay);
}

// Huge lanes go alone.
#define DEFINE_PERIODIC(name, function)                       \
  INLINE T name(T x) {                                        \
    if (!QUIRK_HUGE_ANGLES) return function(x);               \
    const T moderate = function(where(fabs(x) < 8192, x, 0)); \
    if (all(fabs(x) < 8192)) return moderate;                 \
    T alone;                                                  \
    LANE_BY_LANE(alone, function(LANE(x)));                   \
    return where(fabs(x) < 8192, moderate, alone);            \
  }
DEFINE_PERIODIC(sine, sin)
DEFINE_PERIODIC(cosine, cos)
DEFINE_PERIODIC(tangent, tan)

#else

// These give 0 for a divisor of 0, and wrap where the hardware would trap.
INLINE T quotient(T x, T y) {
  return where(y == 0, 0, where(y == C(-1), -x, x / where((y == 0) | (y == C(-1)), 1, y)));
}
INLINE T divided(T x, T y) { return quotient(x, y); }
INLINE T floor_quotient(T x, T y) {
  const T whole = quotient(x, y);
  return whole - number((y != 0) & (whole * y != x) & ((x < 0) != (y < 0)));
}
INLINE T modulo(T x, T y) { return where(y == 0, 0, x - floor_quotient(x, y) * y); }

// A negative power truncates, as a quotient does.
INLINE T power(T x, T y) {
  T result = 1, factor = x;
  ROLLED
  for (T left = where(y < 0, y & 1, y); any(left != 0); left >>= 1, factor *= factor) {
    result *= where((left & 1) != 0, factor, 1);
  }
  return where((y < 0) & (x * x != 1), 0, result);
}

#endif
