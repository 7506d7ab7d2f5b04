// After the chapters on WMMA and on cross-lane operations in AMD's guides to RDNA3 and RDNA4, for waves of 32.

#define __builtin_amdgcn_readfirstlane(x) ((int)word_of_lane(x, 0))
#define __builtin_amdgcn_ds_bpermute(address, x) word_of_lane(x, (address) / 4 & 31)

// Each work-item reads from the other row of 16, the one that its four bits of the selectors name.
#define __builtin_amdgcn_permlanex16(old, x, low, high, inactive, bounded) \
  word_of_lane(x, (~EMULATED_LANE & 16) | (upsample((uint)(high), (uint)(low)) >> (EMULATED_LANE & 15) * 4 & 15))

// RDNA3: A[i][k] is in register k / 2 of work-items i and i + 16, which must agree, and so is B[k][j] in j and j + 16.
// D[i][j] is in register i / 2 of work-item 16 (i % 2) + j.
INSTRUCTION float8 emulated_rdna3(uint8 a, uint8 b, float8 d, Kind kind) {
  _Pragma("unroll 1") for (int k = 0; k < 16; k += 2, a = a.s12345670, b = b.s12345670) {
    const bool agree = a.s0 == word_of_lane(a.s0, EMULATED_LANE ^ 16) & b.s0 == word_of_lane(b.s0, EMULATED_LANE ^ 16);
    const uint kept = agree ? b.s0 : ~0u;
    _Pragma("unroll") for (int r = 0; r < 8; ++r) {
      d[r] = add_word_products(d[r], word_of_lane(a.s0, 2 * r + EMULATED_LANE / 16), kept, kind);
    }
  }
  return d;
}

// RDNA4: A[i][k] is in register 2 (k / 8) + k / 2 % 2 of work-item 16 (k / 4 % 2) + i, and B[k][j] likewise. D[i][j] is
// in register i % 8 of work-item 16 (i / 8) + j.
INSTRUCTION float8 emulated_rdna4(uint4 a, uint4 b, float8 d, Kind kind) {
  _Pragma("unroll 1") for (int step = 0; step < 8; ++step) {
    const int holders = step % 2 * 16;
    const uint column = word_of_lane(b.s0, holders + EMULATED_LANE % 16);
    _Pragma("unroll") for (int r = 0; r < 8; ++r) {
      d[r] = add_word_products(d[r], word_of_lane(a.s0, holders + EMULATED_LANE / 16 * 8 + r), column, kind);
    }
    if (step % 2) a = a.s1230, b = b.s1230;
  }
  return d;
}

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) emulated_rdna3(as_uint8(a), as_uint8(b), c, TWO_FLOAT16)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) emulated_rdna3(as_uint8(a), as_uint8(b), c, TWO_BFLOAT16)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) \
  emulated_rdna4(as_uint4(a), as_uint4(b), c, TWO_FLOAT16)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) \
  emulated_rdna4(as_uint4(a), as_uint4(b), c, TWO_BFLOAT16)

// 16 levels take half the registers. On RDNA4, work-items i and 16 + i have eight each.
#define WITH_ZEROS(type, half, x) (type)(as_##half(x), (half)(0))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(a_signed, a, b_signed, b, c, clamp) \
  as_int8(emulated_rdna3(WITH_ZEROS(uint8, uint4, a), WITH_ZEROS(uint8, uint4, b), as_float8(c), FOUR_INT8))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(a_signed, a, b_signed, b, c, clamp) \
  as_int8(emulated_rdna4(WITH_ZEROS(uint4, uint2, a), WITH_ZEROS(uint4, uint2, b), as_float8(c), FOUR_INT8))
#define __builtin_amdgcn_sudot4(a_signed, a, b_signed, b, c, clamp) add_four_products(c, a, b)
