// Conversions between dtypes. Each rounds once, to nearest even, and needs no extension.

#if QUIRK_CASTS_SPILL
INLINE float from_one_float16(ushort bits) { return vload_half(0, (const half*)&bits); }
#define FROM_FLOAT16_LANE(l) from_one_float16(LANE_OF(ushort, bits, l))
INLINE VEC(float) from_float16(VEC(ushort) bits) { return LANEWISE(float, FROM_FLOAT16_LANE); }

INLINE ushort to_one_float16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
#define TO_FLOAT16_LANE(l) to_one_float16(LANE_OF(float, x, l))
INLINE VEC(ushort) to_float16(VEC(float) x) { return LANEWISE(ushort, TO_FLOAT16_LANE); }
#else
INLINE VEC(float) from_float16(VEC(ushort) bits) { return JOIN(vload_half, W)(0, (const half*)&bits); }

INLINE VEC(ushort) to_float16(VEC(float) x) {
  VEC(ushort) bits;
  JOIN(JOIN(vstore_half, W), _rte)(x, 0, (half*)&bits);
  return bits;
}
#endif

INLINE VEC(float) from_bfloat16(VEC(ushort) bits) { return AS(float, CONVERT(uint, bits) << 16); }

INLINE VEC(ushort) to_bfloat16(VEC(float) x) {
#if FLUSHES_BFLOAT16 && defined(__AVX512BW__)
  VEC(ushort) narrow;
  __asm__("vcvtneps2bf16 %1, %0" : "=v"(narrow) : "v"(x));
  return narrow;
#else
  const VEC(uint) bits = AS(uint, x);
  return CONVERT(ushort, (x != x ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
#endif
}

// Of a number within the range of int8. Adding the carrier leaves its nearest whole number in the low bits.
INLINE VEC(uchar) to_level(VEC(float) x) { return CONVERT(uchar, AS(uint, x + 0x1.8p23f)); }

// Values beyond `largest`, infinity too, become `largest`, as on Paddle's other devices.
INLINE VEC(uchar) to_float8(VEC(float) x, int fraction_bits, int bias, float largest) {
  const int dropped = 23 - fraction_bits;
  const VEC(float) size = fabs(x) < largest ? fabs(x) : (VEC(float))(largest);
  const VEC(int) bits = AS(int, size) - ((127 - bias) << 23);
  const VEC(int) normal = (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
  // Adding a number whose last place is the smallest subnormal leaves the rounded count of those in the low bits.
  const int carrier = (128 - bias + dropped) << 23;
  const VEC(int) subnormal = AS(int, size + as_float(carrier)) - carrier;
  const VEC(int) number = (bits < (1 << 23) ? subnormal : normal) | (AS(int, x) >> 24 & 0x80);
  return CONVERT(uchar, x != x ? (VEC(int))(0x7f) : number);
}

INLINE VEC(uchar) to_float8_e4m3fn(VEC(float) x) { return to_float8(x, 3, 7, 448.0f); }

INLINE VEC(uchar) to_float8_e5m2(VEC(float) x) { return to_float8(x, 2, 15, 57344.0f); }

INLINE VEC(float) from_float8_e4m3fn(VEC(uchar) bits) {
  const VEC(int) wide = CONVERT(int, bits);
  const VEC(float) number = from_float16(CONVERT(ushort, (wide & 0x80) << 8 | (wide & 0x7f) << 7)) * 256.0f;
  return (wide & 0x7f) == 0x7f ? (VEC(float))(NAN) : number;
}

INLINE VEC(float) from_float8_e5m2(VEC(uchar) bits) { return from_float16(CONVERT(ushort, CONVERT(int, bits) << 8)); }

// A wide value reaches a narrow float through a float32 that is rounded to odd: truncated, with its last bit set if
// that lost anything. Rounding that again gives what rounding the original would.
INLINE VEC(float) odd_float_from_ulong(VEC(ulong) x) {
  const VEC(ulong) shift = 40ul - min(clz(x), (VEC(ulong))(40));
  const VEC(ulong) kept = x >> shift;
  const VEC(ulong) odd = kept | (AS(ulong, kept << shift != x) & 1ul);
  return CONVERT(float, CONVERT(int, odd)) * AS(float, (CONVERT(int, shift) + 127) << 23);
}

INLINE VEC(float) odd_float_from_long(VEC(long) x) {
  const VEC(float) size = odd_float_from_ulong(AS(ulong, x < 0 ? -x : x));
  return CONVERT(int, x < 0) ? -size : size;
}

// Truncates and saturates, and NaN gives 0. Drivers' own _sat conversions differ at the edges.
#define DEFINE_TO_INTEGER(to, from, low, high, above)                              \
  INLINE VEC(to) to##_from_##from(VEC(from) x) {                                   \
    const VEC(from) inside = (x > (from)(low)) & (x < above) ? x : (VEC(from))(0); \
    const VEC(to) result = CONVERT(to, inside);                                    \
    return CONVERT(MASK_##to, x >= above)         ? (VEC(to))(high)                \
           : CONVERT(MASK_##to, x <= (from)(low)) ? (VEC(to))(low)                 \
                                                  : result;                        \
  }
#define DEFINE_TO_INTEGERS(from)                             \
  DEFINE_TO_INTEGER(int, from, INT_MIN, INT_MAX, 0x1p31f)    \
  DEFINE_TO_INTEGER(uint, from, 0, UINT_MAX, 0x1p32f)        \
  DEFINE_TO_INTEGER(long, from, LONG_MIN, LONG_MAX, 0x1p63f) \
  DEFINE_TO_INTEGER(ulong, from, 0, ULONG_MAX, 0x1p64f)
DEFINE_TO_INTEGERS(float)

#ifdef cl_khr_fp64
DEFINE_TO_INTEGERS(double)

INLINE VEC(float) odd_float_from_double(VEC(double) x) {
  const VEC(float) nearest = CONVERT(float, x);
  const VEC(double) widened = CONVERT(double, nearest);
  const VEC(int) truncated = AS(int, nearest) + CONVERT(int, fabs(widened) > fabs(x));
  return AS(float, truncated | (CONVERT(int, widened != x) & 1));
}
#endif
