// Functions on T that formulas may call, beside OpenCL's own.

INLINE T square(T x) { return x * x; }
INLINE T larger(T a, T b) { return LARGER(a, b); }
INLINE T smaller(T a, T b) { return SMALLER(a, b); }
// Unlike clamp, this keeps a NaN.
INLINE T clip(T x, T low, T high) { return where(x < low, low, where(x > high, high, x)); }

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
#define LANE_BY_LANE(result, expression) ROLLED for (int l = 0; l < W; ++l) LANE_OF(S, result, l) = expression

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

// log(1 + exp(x)), without overflow.
INLINE T softplus(T x) { return larger(x, C(0)) + log1p(exp(-fabs(x))); }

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
  const T decay = exp(-fabs(x));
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
  ROLLED for (T left = where(y < 0, y & 1, y); any(left != 0); left >>= 1, factor *= factor) {
    result *= where((left & 1) != 0, factor, 1);
  }
  return where((y < 0) & (x * x != 1), 0, result);
}

#endif
