// Intel's XMX, by cl_intel_subgroup_matrix_multiply_accumulate. A work-item has a column of the sums and of the Right,
// and a share of each of the Left's eight lines.

// The annotation doubles a thread's registers, to 256.
#define UNIT_KERNEL __attribute__((intel_reqd_sub_group_size(UNIT_LANES), annotate("num-thread-per-eu 4"))) KERNEL
#define UNIT_NUMBER ((int)get_sub_group_id())
#define COLUMN_SHARERS 1
#define SHARER_PITCH 1

#if UNIT_LANES == 8
typedef int8 Left;
#else
typedef short8 Left;
#endif
typedef int8 Right;

INLINE int row_of_pair(int pair) { return 2 * pair; }
INLINE int column_of_pair(int pair) { return UNIT_LANE; }
INLINE int term_of_word(int word) { return 2 * word; }

INLINE Left load_left(local const ushort* corner, SLAB_PARAMETERS) {
#if UNIT_LANES == 8
  return as_int8(intel_sub_group_block_read8((local const uint*)corner));
#else
  return as_short8(intel_sub_group_block_read_us8(corner));
#endif
}

INLINE Right load_right(local const ushort* corner, SLAB_PARAMETERS) {
  local const int4* line = (local const int4*)(corner + slab_place(lines, terms, true, UNIT_LANE, 0));
  return (int8)(line[0], line[1]);
}

INLINE Right right_of_words(const uint words[8]) {
  return as_int8((uint8)(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]));
}

INLINE Right right_of_sums(const uint pairs[8]) { return right_of_words(pairs); }

INLINE Fragment multiply_fragments(Left left, Right right, Fragment sums) {
#if INT8
  return intel_sub_group_i8_i8_matrix_mad_k32(left, right, sums);
#elif BFLOAT16
  return intel_sub_group_bf16_bf16_matrix_mad_k16(left, right, sums);
#else
  return intel_sub_group_f16_f16_matrix_mad_k16(left, right, sums);
#endif
}

INLINE uint rounded_pair(float2 x) { return plainly_rounded_pair(x); }
INLINE float quick_exp(float x) { return native_exp2(x * M_LOG2E_F); }
