// After the PTX manual. emulator.cc turns each asm statement into a macro of its mnemonic, with the operands in order.

#define ptx_shfl_sync_bfly_b32(d, a, b, clamp, members) d = word_of_lane(a, EMULATED_LANE ^ (b))
#define ptx_dp4a_s32_s32(d, a, b, c) d = add_four_products(c, a, b)

#if EMULATES_UNITS
#define ptx_ex2_approx_ftz_f32(d, a) d = exp2(a)

// a goes into the upper half.
#define ptx_cvt_rn_f16x2_f32(d, a, b) d = as_uint(convert_half2_rte((float2)(b, a)))
#define ptx_cvt_rn_bf16x2_f32(d, a, b) d = emulated_bfloat(a) << 16 | emulated_bfloat(b)

EMULATED uint emulated_bfloat(float x) {
  const uint kept = as_uint(x) >> 16, lost = as_uint(x) & 0xffff;
  return isnan(x) ? 0x7fff : kept + (lost > 0x8000 || (lost == 0x8000 && kept % 2));
}

// ldmatrix: work-items 8i to 8i + 7 give the rows of matrix i, which must be aligned. Work-item l gets elements 2 (l %
// 4) and the next of row l / 4, or with .trans those of that column.
EMULATED uint emulated_element(local const ushort* mine, int matrix, int row, int column) {
  local const ushort* given = mine + (int)(word_of_lane((size_t)mine, 8 * matrix + row) - (uint)(size_t)mine) / 2;
  return (size_t)given % 16 == 0 ? given[column] : 0xffff;
}

INSTRUCTION uint emulated_matrix(local const ushort* mine, int matrix, bool trans) {
  const int line = EMULATED_LANE / 4, first = EMULATED_LANE % 4 * 2;
  return trans ? emulated_element(mine, matrix, first, line) | emulated_element(mine, matrix, first + 1, line) << 16
               : emulated_element(mine, matrix, line, first) | emulated_element(mine, matrix, line, first + 1) << 16;
}

#define EMULATED_LDMATRIX(a, b, c, d, p, trans)                                                         \
  a = emulated_matrix(p, 0, trans), b = emulated_matrix(p, 1, trans), c = emulated_matrix(p, 2, trans), \
  d = emulated_matrix(p, 3, trans)
#define ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16(a, b, c, d, p) EMULATED_LDMATRIX(a, b, c, d, p, false)
#define ptx_ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16(a, b, c, d, p) EMULATED_LDMATRIX(a, b, c, d, p, true)

// mma.m16n8k16: A[i][k] is in register i / 8 + 2 (k / 8) of work-item 4 (i % 8) + k % 8 / 2, and B[k][j] in register k
// / 8 of work-item 4j + k % 8 / 2. D[i][j] is element 2 (i / 8) + j % 2 of work-item 4 (i % 8) + j / 2.
INSTRUCTION float4 emulated_mma(uint4 a, uint2 b, float4 d, Kind kind) {
  _Pragma("unroll 1") for (int k = 0; k < 16; k += 2) {
    const uint2 rows = k < 8 ? a.lo : a.hi;
    _Pragma("unroll") for (int e = 0; e < 4; ++e) {
      const int i = EMULATED_LANE / 4 + e / 2 * 8, j = EMULATED_LANE % 4 * 2 + e % 2;
      d[e] = add_word_products(d[e], word_of_lane(rows[e / 2], 4 * (i % 8) + k % 8 / 2),
                               word_of_lane(k < 8 ? b.s0 : b.s1, 4 * j + k % 8 / 2), kind);
    }
  }
  return d;
}

#define EMULATED_MMA(kind, d0, d1, d2, d3, a0, a1, a2, a3, b0, b1, c0, c1, c2, c3)                            \
  {                                                                                                           \
    const float4 d_ = emulated_mma((uint4)(a0, a1, a2, a3), (uint2)(b0, b1), (float4)(c0, c1, c2, c3), kind); \
    d0 = d_.s0, d1 = d_.s1, d2 = d_.s2, d3 = d_.s3;                                                           \
  }
#define ptx_mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(...) EMULATED_MMA(TWO_FLOAT16, __VA_ARGS__)
#define ptx_mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(...) EMULATED_MMA(TWO_BFLOAT16, __VA_ARGS__)
// m16n8k32 has two levels in the place of each of those elements.
#define ptx_mma_sync_aligned_m16n8k32_row_col_s32_s8_s8_s32(d0, d1, d2, d3, a0, a1, a2, a3, b0, b1, ...)            \
  {                                                                                                                 \
    const int4 d_ =                                                                                                 \
        as_int4(emulated_mma((uint4)(a0, a1, a2, a3), (uint2)(b0, b1), as_float4((int4)(__VA_ARGS__)), FOUR_INT8)); \
    d0 = d_.s0, d1 = d_.s1, d2 = d_.s2, d3 = d_.s3;                                                                 \
  }

// cp.async, at its worst: the destination is NaN from the start until a wait covers the copy's batch. The queues are
// the program's, so the driver must run one work-group at a time.
#define EMULATED_QUEUE 64
global struct EmulatedQueue {
  uint4 values[EMULATED_QUEUE];
  ulong destinations[EMULATED_QUEUE];
  uint batch_ends[EMULATED_QUEUE], started, done, batches;
} emulated_queues[256];

INSTRUCTION void emulated_copy(local void* to, global const void* from, int bytes) {
  global struct EmulatedQueue* queue = emulated_queues + get_local_id(0);
  const uint slot = queue->started++ % EMULATED_QUEUE;
  const bool aligned = ((size_t)to | (size_t)from) % 16 == 0;
  queue->values[slot] = !aligned ? (uint4)(~0u) : bytes == 0 ? (uint4)(0) : *(global const uint4*)from;
  queue->destinations[slot] = (size_t)to;
  *(local uint4*)to = ~0u;
}

INSTRUCTION void emulated_commit(void) {
  global struct EmulatedQueue* queue = emulated_queues + get_local_id(0);
  queue->batch_ends[queue->batches++ % EMULATED_QUEUE] = queue->started;
}

INSTRUCTION void emulated_wait(uint pending) {
  global struct EmulatedQueue* queue = emulated_queues + get_local_id(0);
  for (; queue->done < queue->batch_ends[(queue->batches - 1 - pending) % EMULATED_QUEUE]; ++queue->done) {
    *(local uint4*)queue->destinations[queue->done % EMULATED_QUEUE] = queue->values[queue->done % EMULATED_QUEUE];
  }
}

#define ptx_cp_async_cg_shared_global_L2__128B(to, from, size, bytes) emulated_copy(to, from, bytes)
#define ptx_cp_async_commit_group() emulated_commit()
#define ptx_cp_async_wait_group(pending) emulated_wait(pending)
#endif
