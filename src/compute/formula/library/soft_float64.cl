// IEEE float64 casts and addition on integers, for devices without float64. T is ulong and holds the bits.

#define SOFT_SIGN 0x8000000000000000ul
#define SOFT_INFINITY 0x7ff0000000000000ul
#define SOFT_ONE (1ul << 52)

// The last bit is set if any bit fell off, which is all that rounding needs to know of them.
INLINE T shift_sticky(T x, T by) {
  const T shift = min(by, C(63));
  return x >> shift | where(x >> shift << shift != x, 1, 0);
}

// The bits of a float with `fraction_bits` that is nearest to digits * 2^(exponent - bias - 62). Needs digits < 2^63.
INLINE T round_to_float(T digits, VEC(long) exponent, int fraction_bits, long top_exponent) {
  const T lead = clz(digits | 1) - 1;
  const VEC(long) normal = exponent - AS(long, lead);
  const T aligned = shift_sticky(digits << lead, AS(ulong, max(1 - normal, 0l)));
  const int dropped = 62 - fraction_bits;
  const T rounded = (aligned + ((1ul << (dropped - 1)) - 1) + (aligned >> dropped & 1)) >> dropped;
  const T bits = (AS(ulong, clamp(normal, 1l, top_exponent) - 1) << fraction_bits) + rounded;
  return where(digits == 0, 0, min(bits, C((ulong)top_exponent << fraction_bits)));
}

// A finite x is soft_digits(x) * 2^(soft_exponent(x) - 1023 - 52).
INLINE VEC(long) soft_exponent(T x) { return max(AS(long, x >> 52 & 0x7ff), 1l); }
INLINE T soft_digits(T x) { return (x & (SOFT_ONE - 1)) | where((x & SOFT_INFINITY) != 0, SOFT_ONE, 0); }
INLINE VEC(long) soft_is_nan(T x) { return (x & ~SOFT_SIGN) > SOFT_INFINITY; }

INLINE T soft_from_unsigned(T x) {
  const VEC(long) huge = x >= SOFT_SIGN;
  return round_to_float(where(huge, shift_sticky(x, C(1)), x), 1023 + 62 - huge, 52, 0x7ff);
}

INLINE T soft_from_signed(T x) { return soft_from_unsigned(where(x >= SOFT_SIGN, -x, x)) | (x & SOFT_SIGN); }

INLINE T soft_from_float(VEC(float) x) {
  const T bits = CONVERT(ulong, AS(uint, x));
  const T exponent = bits >> 23 & 0xff, fraction = bits & 0x7fffff;
  const T finite = round_to_float(fraction | where(exponent != 0, 0x800000, 0),
                                  AS(long, max(exponent, C(1))) + (1023 + 62 - 127 - 23), 52, 0x7ff);
  return where(exponent == 0xff, SOFT_INFINITY | fraction << 29, finite) | bits >> 31 << 63;
}

// With `odd`, the result is rounded to odd, for a narrower float to follow (see convert.cl).
INLINE VEC(float) soft_to_float(T x, bool odd) {
  T bits = round_to_float(soft_digits(x), soft_exponent(x) + (127 + 62 - 1023 - 52), 23, 0xff);
  if (odd) {
    const T rounded = soft_from_float(AS(float, CONVERT(uint, bits))), size = x & ~SOFT_SIGN;
    bits = (bits - where(rounded > size, 1, 0)) | where(rounded != size, 1, 0);
  }
  return AS(float, CONVERT(uint, where(soft_is_nan(x), 0x7fc00000, bits) | x >> 63 << 31));
}

// Truncates and saturates to [-below, above]; NaN gives 0.
INLINE T soft_to_integer(T x, T below, T above) {
  const VEC(long) shift = soft_exponent(x) - (1023 + 52);
  const T size = where(
      shift > 11, ULONG_MAX,
      where(shift >= 0, soft_digits(x) << AS(ulong, shift), soft_digits(x) >> AS(ulong, min(-shift, (VEC(long))(63)))));
  return where(soft_is_nan(x), 0, where(x >= SOFT_SIGN, -min(size, below), min(size, above)));
}

INLINE T soft_add(T x, T y) {
  const VEC(long) ordered = (x & ~SOFT_SIGN) >= (y & ~SOFT_SIGN);
  const T big = where(ordered, x, y), small = where(ordered, y, x);
  const VEC(long) opposed = (big ^ small) >= SOFT_SIGN;
  const T shifted = shift_sticky(soft_digits(small) << 9, AS(ulong, soft_exponent(big) - soft_exponent(small)));
  const T digits = (soft_digits(big) << 9) + where(opposed, -shifted, shifted);
  const T sign = where(digits == 0, big & small, big) & SOFT_SIGN;
  const T special = where((big ^ small) == SOFT_SIGN, big | SOFT_ONE >> 1, big);
  return where((big & SOFT_INFINITY) == SOFT_INFINITY, special,
               round_to_float(digits, soft_exponent(big) + 1, 52, 0x7ff) | sign);
}
