// Functions on T that formulas may call, beside OpenCL's own.

INLINE T square(T x) { return x * x; }
INLINE T larger(T a, T b) { return LARGER(a, b); }
INLINE T smaller(T a, T b) { return SMALLER(a, b); }
// Unlike clamp, this keeps a NaN.
INLINE T clip(T x, T low, T high) { return where(x < low, low, where(x > high, high, x)); }

#if FLOATING

// exp never overflows here, so both tails keep their precision.
INLINE T sigmoid(T x) {
  const T decay = exp(-fabs(x));
  return where(x < 0, decay, 1) / (1 + decay);
}

// PoCL 3.1's vector sine and cosine are wrong in every lane once one lane is huge, so huge lanes go alone.
#define DEFINE_PERIODIC(name, function)                        \
  INLINE T name(T x) {                                         \
    const T moderate = function(where(fabs(x) < 8192, x, 0));  \
    if (all(fabs(x) < 8192)) return moderate;                  \
    S lanes[W];                                                \
    VSTORE(x, lanes);                                          \
    for (int l = 0; l < W; ++l) lanes[l] = function(lanes[l]); \
    return where(fabs(x) < 8192, moderate, VLOAD(lanes));      \
  }
DEFINE_PERIODIC(sine, sin)
DEFINE_PERIODIC(cosine, cos)

#endif
