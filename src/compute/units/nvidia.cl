// NVIDIA's tensor cores, from compute capability 8, in inline PTX. An operand is four squares of 8x8, of each of which
// a work-item has two terms. The Right is the a of mma.m16n8k16, and the Left is two of its b, so that sums lie as a
// Right does.

#define UNIT_KERNEL KERNEL
#define UNIT_NUMBER ((int)get_local_id(0) >> 5)
#define COLUMN_SHARERS 4
#define SHARER_PITCH 1
#define LOCAL_ADDRESS(p) ((uint)(size_t)(p))

typedef uint4 Left;
typedef uint4 Right;

INLINE int row_of_pair(int pair) { return pair / 2 * 8 + (UNIT_LANE & 3) * 2; }
INLINE int column_of_pair(int pair) { return pair % 2 * 8 + (UNIT_LANE >> 2); }
INLINE int term_of_word(int word) { return row_of_pair(word); }

// Each work-item names one row of the square that starts at this line and term.
INLINE uint4 load_squares(local const ushort* corner, SLAB_PARAMETERS, int line, int term) {
  const int in_square = UNIT_LANE & 7;
  local const ushort* row =
      corner + slab_place(lines, terms, along_k, line + along_k * in_square, term + !along_k * in_square);
  uint a, b, c, d;
  if (along_k) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3},[%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "r"(LOCAL_ADDRESS(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3},[%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "r"(LOCAL_ADDRESS(row))
                 : "memory");
  }
  return (uint4)(a, b, c, d);
}

INLINE Left load_left(local const ushort* corner, SLAB_PARAMETERS) {
  return load_squares(corner, lines, terms, along_k, UNIT_LANE >> 4 << 3, UNIT_LANE & 8);
}

INLINE Right load_right(local const ushort* corner, SLAB_PARAMETERS) {
  return load_squares(corner, lines, terms, along_k, UNIT_LANE & 8, UNIT_LANE >> 4 << 3);
}

INLINE Right right_of_words(const uint words[4]) { return (uint4)(words[0], words[1], words[2], words[3]); }
INLINE Right right_of_sums(const uint pairs[4]) { return right_of_words(pairs); }

#if INT8
INLINE int4 multiply_eight_rows(uint2 b, uint4 a, int4 sums) {
  int w = sums.s0, x = sums.s1, y = sums.s2, z = sums.s3;
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
               : "+r"(w), "+r"(x), "+r"(y), "+r"(z)
               : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
  return (int4)(w, x, y, z);
}
#else
INLINE float4 multiply_eight_rows(uint2 b, uint4 a, float4 sums) {
  float w = sums.s0, x = sums.s1, y = sums.s2, z = sums.s3;
#if BFLOAT16
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
               : "+f"(w), "+f"(x), "+f"(y), "+f"(z)
               : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
#else
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
               : "+f"(w), "+f"(x), "+f"(y), "+f"(z)
               : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1));
#endif
  return (float4)(w, x, y, z);
}
#endif

INLINE Fragment multiply_fragments(Left left, Right right, Fragment sums) {
  return (Fragment)(multiply_eight_rows(left.lo, right, sums.lo), multiply_eight_rows(left.hi, right, sums.hi));
}

INLINE uint rounded_pair(float2 x) {
  uint pair;
#if BFLOAT16
  asm("cvt.rn.bf16x2.f32 %0,%1,%2;" : "=r"(pair) : "f"(x.s1), "f"(x.s0));
#else
  asm("cvt.rn.f16x2.f32 %0,%1,%2;" : "=r"(pair) : "f"(x.s1), "f"(x.s0));
#endif
  return pair;
}

INLINE float quick_exp(float x) {
  x *= M_LOG2E_F;
  asm("ex2.approx.ftz.f32 %0,%1;" : "=f"(x) : "f"(x));
  return x;
}

// Unless the bytes exist, it reads nothing and writes zeros.
INLINE void start_copy(local void* to, global const void* from, bool exist) {
  const int bytes = exist ? 16 : 0;
  asm volatile("cp.async.cg.shared.global.L2::128B [%0],[%1],16,%2;"
               :
               : "r"(LOCAL_ADDRESS(to)), "l"(from), "r"(bytes)
               : "memory");
}

// Closes a batch of copies, which may be empty.
INLINE void end_copies(void) { asm volatile("cp.async.commit_group;" : : : "memory"); }

// Waits for all of this work-item's batches but the last few.
#define AWAIT_COPIES(few) asm volatile("cp.async.wait_group %0;" : : "n"(few) : "memory")
