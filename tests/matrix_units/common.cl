// What the emulations of all families share. Each says, from the vendor's manual, which work-item holds an element of a
// matrix, and fetches it from there.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define reqd_work_group_size(x, y, z) reqd_work_group_size(x, y, z), intel_reqd_sub_group_size(EMULATED_LANES)
#define EMULATED static inline __attribute__((always_inline))
#define INSTRUCTION static __attribute__((noinline))  // which shortens builds
#define EMULATED_LANE ((int)get_sub_group_local_id())

EMULATED uint word_of_lane(uint word, int lane) { return intel_sub_group_shuffle(word, lane); }

// What a word holds. The sums of levels are integers, which travel here in the bits of floats.
typedef enum { TWO_FLOAT16, TWO_BFLOAT16, FOUR_INT8 } Kind;

EMULATED int add_four_products(int sum, uint a, uint b) {
  const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return sum + products.s0 + products.s1 + products.s2 + products.s3;
}

// The first of two elements has the lower bits.
EMULATED float2 elements_of(uint word, Kind kind) {
  return kind == TWO_BFLOAT16 ? as_float2((uint2)(word << 16, word & 0xffff0000)) : convert_float2(as_half2(word));
}

EMULATED float add_word_products(float sum, uint a, uint b, Kind kind) {
  if (kind == FOUR_INT8) return as_float(add_four_products(as_int(sum), a, b));
  const float2 x = elements_of(a, kind), y = elements_of(b, kind);
  return fma(x.s1, y.s1, fma(x.s0, y.s0, sum));
}

// A GPU's instruction is good to about the last bit, and that of a CPU without AVX-512 to about twelve.
#define native_exp2 exp2
