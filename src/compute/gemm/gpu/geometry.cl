// Where a product's elements lie.

typedef JOIN(JOIN(u, INDEX), 4) Offsets;

#if QUANTIZED
#define SCALE_PARAMETERS , global const Stored_scale *scales, long scales_base
#define SCALES (scales + scales_base)
typedef uchar Stored_b;
#else
#define SCALE_PARAMETERS
typedef Stored Stored_b;
#endif
#define PRODUCT_PARAMETERS                                                                                   \
  global const Stored *restrict a, global const Stored_b *restrict b, global Stored_out *c, GemmBases bases, \
      Problem p, S alpha, S beta SCALE_PARAMETERS EPILOGUE_PARAMETERS

#define ITEM ((uint)get_local_id(0))  // Mesa would divide a signed one in many steps

// The last axis needs no size.
INLINE Offsets sizes_of(const Range* range) {
  return (Offsets)(range->axes[0].size, range->axes[1].size, range->axes[2].size, range->axes[3].size);
}

INLINE Offsets strides_of(const Axis* axis) { return (Offsets)(axis->x, axis->y, axis->z, 0); }

INLINE Offset take_digit(Offset* number, Offset base) {
  const Offset rest = *number < base ? 0 : *number / base, digit = *number - rest * base;
  *number = rest;
  return digit;
}

// The three offsets of an index, if the range's axes have these sizes.
INLINE Offsets locate_within(const Range* range, Offsets sizes, Offset index) {
  Offsets sum = take_digit(&index, sizes.s0) * strides_of(&range->axes[0]);
  sum += take_digit(&index, sizes.s1) * strides_of(&range->axes[1]);
  sum += take_digit(&index, sizes.s2) * strides_of(&range->axes[2]);
  sum += take_digit(&index, sizes.s3) * strides_of(&range->axes[3]);
  return sum + index * strides_of(&range->axes[4]);
}

INLINE Offsets locate(const Range* range, Offset index) { return locate_within(range, sizes_of(range), index); }

INLINE Offset parts_of(Index count, Index share) { return (Offset)(count + share - 1) / (Offset)share; }

// Of bytes that hold one quantised weight each, or those of an even and an odd column.
INLINE T unpack(VEC(uchar) bytes, bool odd_column) {
  const int unused = 32 - QUANTIZED;
  return CONVERT(S, AS(int, CONVERT(uint, bytes) << (QUANTIZED == 4 && odd_column ? 24 : unused)) >> unused);
}
