// AMD's WMMA under ROCm, in waves of 32. Work-items l and l + 16 share a line of each operand and a column of the sums.
// On RDNA3 both hold the whole line, and they have the even and the odd rows. On RDNA4 each has half of the terms, and
// eight neighbouring rows. Which terms does not matter, as both operands agree.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define UNIT_KERNEL KERNEL
#define UNIT_NUMBER __builtin_amdgcn_readfirstlane((int)get_local_id(0) >> 5)
#define COLUMN_SHARERS 2
#define SHARER_PITCH 16
#define MY_LINE_OF_16 (UNIT_LANE & 15)
#define MY_HALF (UNIT_LANE >> 4)

INLINE int column_of_pair(int pair) { return MY_LINE_OF_16; }

INLINE uint4 eight_terms(local const ushort* corner, SLAB_PARAMETERS, int line, int term) {
  return *(local const uint4*)(corner + slab_place(lines, terms, true, line, term));
}

#if RIGHT_WORDS == 8  // RDNA3
typedef uint8 Left;
typedef uint8 Right;

INLINE int row_of_pair(int pair) { return 4 * pair + 2 * MY_HALF; }
INLINE int term_of_word(int word) { return 2 * word; }

INLINE uint8 whole_line(local const ushort* corner, SLAB_PARAMETERS, int line) {
  return (uint8)(eight_terms(corner, lines, terms, true, line, 0), eight_terms(corner, lines, terms, true, line, 8));
}

// The middle two of every four lines change places, which makes a work-item's rows come in pairs.
INLINE Left load_left(local const ushort* corner, SLAB_PARAMETERS) {
  return whole_line(corner, lines, terms, true, (UNIT_LANE & 12) | (UNIT_LANE & 1) << 1 | (UNIT_LANE & 2) >> 1);
}

INLINE Right load_right(local const ushort* corner, SLAB_PARAMETERS) {
  return whole_line(corner, lines, terms, true, MY_LINE_OF_16);
}

INLINE Right right_of_words(const uint words[8]) {
  return (uint8)(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]);
}

INLINE uint2 from_both_halves(uint mine) {
  const uint other = __builtin_amdgcn_permlanex16(mine, mine, 0x76543210, 0xfedcba98, false, false);
  return MY_HALF == 0 ? (uint2)(mine, other) : (uint2)(other, mine);
}

INLINE Right right_of_sums(const uint pairs[4]) {
  return (uint8)(from_both_halves(pairs[0]), from_both_halves(pairs[1]), from_both_halves(pairs[2]),
                 from_both_halves(pairs[3]));
}

INLINE Fragment multiply_fragments(Left left, Right right, Fragment sums) {
#if INT8
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, as_int4(left.lo), true, as_int4(right.lo), sums, false);
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, as_int4(left.hi), true, as_int4(right.hi), sums, false);
#elif BFLOAT16
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(left), as_short16(right), sums);
#else
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(left), as_half16(right), sums);
#endif
}
#else
typedef uint4 Left;
typedef uint4 Right;

INLINE int row_of_pair(int pair) { return 8 * MY_HALF + 2 * pair; }
INLINE int term_of_word(int word) { return row_of_pair(word); }

INLINE Left load_left(local const ushort* corner, SLAB_PARAMETERS) {
  return eight_terms(corner, lines, terms, true, MY_LINE_OF_16, 8 * MY_HALF);
}

INLINE Right load_right(local const ushort* corner, SLAB_PARAMETERS) { return load_left(corner, lines, terms, true); }
INLINE Right right_of_words(const uint words[4]) { return (uint4)(words[0], words[1], words[2], words[3]); }
INLINE Right right_of_sums(const uint pairs[4]) { return right_of_words(pairs); }

INLINE Fragment multiply_fragments(Left left, Right right, Fragment sums) {
#if INT8
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, as_int2(left.lo), true, as_int2(right.lo), sums, false);
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, as_int2(left.hi), true, as_int2(right.hi), sums, false);
#elif BFLOAT16
  return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(left), as_short8(right), sums);
#else
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(left), as_half8(right), sums);
#endif
}
#endif

INLINE uint rounded_pair(float2 x) { return plainly_rounded_pair(x); }
INLINE float quick_exp(float x) { return native_exp2(x * M_LOG2E_F); }
