// The nearest number that a 16-bit float holds.

INLINE VEC(float) nearest_float16(VEC(float) x) { return from_float16(to_float16(x)); }
INLINE VEC(float) nearest_bfloat16(VEC(float) x) { return from_bfloat16(to_bfloat16(x)); }
