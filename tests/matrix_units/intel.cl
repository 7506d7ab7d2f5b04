// After cl_intel_subgroup_matrix_multiply_accumulate 1.1. Component m of a and of the sums belongs to row m. Work-item
// n has column n of b and of the sums, and the n-th share of each row of a: two elements in sub-groups of 8, one in 16.

#if EMULATED_LANES == 8
typedef int8 EmulatedRows;
EMULATED uint two_of_row(int share, int k) { return word_of_lane(share, k / 2); }
#else
typedef short8 EmulatedRows;
EMULATED uint two_of_row(ushort share, int k) { return word_of_lane(share, k) | word_of_lane(share, k + 1) << 16; }
#endif

INSTRUCTION float8 emulated_mad(EmulatedRows a, int8 b, float8 sums, Kind kind) {
  _Pragma("unroll 1") for (int k = 0; k < 16; k += 2, b = b.s12345670) {
    _Pragma("unroll") for (int m = 0; m < 8; ++m) sums[m] = add_word_products(sums[m], two_of_row(a[m], k), b.s0, kind);
  }
  return sums;
}

#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, sums) emulated_mad(a, b, sums, TWO_FLOAT16)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, sums) emulated_mad(a, b, sums, TWO_BFLOAT16)
#define intel_sub_group_i8_i8_matrix_mad_k32(a, b, sums) as_int8(emulated_mad(a, b, as_float8(sums), FOUR_INT8))
