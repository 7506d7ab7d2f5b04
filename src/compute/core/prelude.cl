// The start of every program, after quirks.cl. The host defines CPU_STYLE, GROUP, Index, and S and W: the lanes of the
// vector type T. FLOATING tells whether those are floats, and IS_FLOAT32 whether of 32 bits.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define PRAGMA(text) _Pragma(#text)
// PoCL compiles a kernel's body three times, but such a function only once, unless it asks for its ids. So a large
// kernel of the CPU style only calls one, with its id as `item`.
#define OUTLINE static __attribute__((noinline))
#define UNROLL PRAGMA(unroll)
#define UNROLL_BY(n) PRAGMA(unroll n)
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

// A long launch is cut into parts, each with its first group as its offset. NVIDIA's get_global_id and
// get_global_offset have only 31 bits, which are enough for groups but not for work-items.
#define group_id() (get_group_id(0) + get_global_offset(0))
#define item_id() (group_id() * GROUP + get_local_id(0))

// For code that serves both styles: on a CPU a group is one work-item, which shares nothing and waits for nobody.
#if CPU_STYLE
#define SHARED private
#define WAIT_FOR_GROUP()
#define UNROLL_ON_GPU ROLLED
#else
#define SHARED local
#define WAIT_FOR_GROUP() barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL_ON_GPU UNROLL
#endif

#define VEC(type) JOIN(type, W)
#define T VEC(S)
#define AS(type, x) JOIN(as_, VEC(type))(x)
#define VLOAD(p) JOIN(vload, W)(0, p)
#define VSTORE(x, p) JOIN(vstore, W)(x, 0, p)

// MOVE_IN and MOVE_OUT are VLOAD and VSTORE for hot loops. PoCL builds those two from pairs of elements, and its
// optimiser sees library calls late; the compiler's own forms run and build faster.
#if CPU_STYLE && defined(__clang__) && !defined(__SPIR__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH_FAR(p) __builtin_prefetch((const void*)(size_t)(p), 0, 1)  // to an outer cache
#define PREFETCH(p) __builtin_prefetch((const void*)(size_t)(p))
#define CONTRACT PRAGMA(clang fp contract(fast))  // products into sums, across the statements of a block
#define HIDE(p) __asm__("" : "+r"(p))             // from the optimiser, which would keep every multiple of a step
#define STORE_PAST_CACHE(p, x) __builtin_nontemporal_store(x, p)
#define CONVERT(type, x) __builtin_convertvector(x, VEC(type))
#define DEFINE_UNALIGNED(type) typedef VEC(type) __attribute__((aligned(1), may_alias)) JOIN(unaligned_, type);
#define MOVE_IN(space, type, p) (*(space const JOIN(unaligned_, type)*)(p))
#define MOVE_OUT(space, type, p, x) (*(space JOIN(unaligned_, type)*)(p) = (x))
// The first `count` lanes of a vector. A load may run on into bytes of the same page, which it then drops.
#define DEFINE_PARTIAL_MOVES(type)                                                                 \
  INLINE VEC(type) load_part_##type(global const type* p, int count) {                             \
    VEC(type) x = 0;                                                                               \
    if (count > 0 && (size_t)p % 4096 <= 4096 - sizeof(x)) {                                       \
      x = MOVE_IN(global, type, p);                                                                \
    } else {                                                                                       \
      ROLLED                                                                                       \
      for (int l = 0; l < count; ++l) x[l] = p[l];                                                 \
    }                                                                                              \
    return LANES(type) < (type)max(count, 0) ? x : (VEC(type))(p[count - 1]);                      \
  }                                                                                                \
  INLINE void store_part_##type(global type* p, int count, VEC(type) x) {                          \
    UNROLL                                                                                         \
    for (int piece = W / 2; piece > 0; piece /= 2) {                                               \
      const int done = count & -2 * piece;                                                         \
      if (count & piece) __builtin_memcpy(p + done, (const type*)&x + done, piece * sizeof(type)); \
    }                                                                                              \
  }
#else
#define DEFINE_PARTIAL_MOVES(type)                                                                              \
  INLINE VEC(type) load_part_##type(global const type* p, int count) { return load_lanes_##type(p, 1, count); } \
  INLINE void store_part_##type(global type* p, int count, VEC(type) x) { store_lanes_##type(p, 1, count, x); }
#define PREFETCH_FAR(p)
#define PREFETCH(p)
#define CONTRACT
#define HIDE(p)
#define STORE_PAST_CACHE(p, x) (*(p) = (x))
#define CONVERT(type, x) JOIN(convert_, VEC(type))(x)
#define DEFINE_UNALIGNED(type)
#define MOVE_IN(space, type, p) VLOAD(p)
#define MOVE_OUT(space, type, p, x) VSTORE(x, p)
#endif
DEFINE_UNALIGNED(S)

#define EACH_OF_2(f) f(0), f(1)
#define EACH_OF_4(f) EACH_OF_2(f), f(2), f(3)
#define EACH_OF_8(f) EACH_OF_4(f), f(4), f(5), f(6), f(7)
#define EACH_OF_16(f) EACH_OF_8(f), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
// The vector whose lane l is f(l).
#define LANEWISE(type, f) ((VEC(type))(JOIN(EACH_OF_, W)(f)))
#define ITSELF(l) l
#define LANES(type) LANEWISE(type, ITSELF)

// Comparing vectors gives a mask of -1 and 0, as wide as the lanes compared. mask() makes one fit T.
#define MASK_float int
#define MASK_int int
#define MASK_uint int
#define MASK_double long
#define MASK_long long
#define MASK_ulong long
#define mask(m) (CONVERT(JOIN(MASK_, S), m) != 0)  // Oclgrind gives 1 for -1 when both sides were broadcast
#define where(m, a, b) ((m) ? (T)(a) : (T)(b))
#define C(literal) ((T)((S)(literal)))

// Unlike fmax and fmin, these keep a NaN.
#define LARGER(a, b) (((a) > (b)) | ((a) != (a)) ? (a) : (b))
#define SMALLER(a, b) (((a) < (b)) | ((a) != (a)) ? (a) : (b))
// The same, but the test for NaN does not wait for `a`, which is a running value. The sum keeps the compiler from
// joining the two tests again.
#define RUNNING_MAX(a, b) ((b) != (b) ? (b) + (b) : (b) > (a) ? (b) : (a))
#define RUNNING_MIN(a, b) ((b) != (b) ? (b) + (b) : (b) < (a) ? (b) : (a))

#define COMBINE_SUM(a, b) ((a) + (b))
#define COMBINE_PRODUCT(a, b) ((a) * (b))
#define COMBINE_MAX LARGER
#define COMBINE_MIN SMALLER

// A GPU moves a vector in one instruction only if it is told that the address is aligned.
#define ALIGNED(p) (!CPU_STYLE && (size_t)(p) % (W * sizeof(*(p))) == 0)
#define CLAMPED_LANE(l) p[(l < count ? l : count - 1) * step]

// Moves `count` elements that lie `step` apart. Loads repeat the last one, so that spare lanes hold nothing odd.
#define DEFINE_ACCESS(type)                                                               \
  DEFINE_UNALIGNED(type)                                                                  \
  INLINE VEC(type) load_lanes_##type(global const type* p, Index step, int count) {       \
    return LANEWISE(type, CLAMPED_LANE);                                                  \
  }                                                                                       \
  INLINE void store_lanes_##type(global type* p, Index step, int count, VEC(type) x) {    \
    UNROLL                                                                                \
    for (int l = 0; l < W; ++l) {                                                         \
      if (l < count) p[l * step] = LANE_OF(type, x, l);                                   \
    }                                                                                     \
  }                                                                                       \
  DEFINE_PARTIAL_MOVES(type)                                                              \
  INLINE VEC(type) load_##type(global const type* p, Index step, int count) {             \
    if (step == 0) return (VEC(type))(*p);                                                \
    if (step != 1 || (!CPU_STYLE && count < W)) return load_lanes_##type(p, step, count); \
    if (CPU_STYLE && count < W) return load_part_##type(p, count);                        \
    if (ALIGNED(p)) return *(global const VEC(type)*)p;                                   \
    return MOVE_IN(global, type, p);                                                      \
  }                                                                                       \
  INLINE void store_##type(global type* p, Index step, int count, VEC(type) x) {          \
    if (step != 1 || (!CPU_STYLE && count < W)) {                                         \
      store_lanes_##type(p, step, count, x);                                              \
    } else if (CPU_STYLE && count < W) {                                                  \
      store_part_##type(p, max(count, 0), x);                                             \
    } else if (ALIGNED(p)) {                                                              \
      *(global VEC(type)*)p = x;                                                          \
    } else {                                                                              \
      MOVE_OUT(global, type, p, x);                                                       \
    }                                                                                     \
  }
DEFINE_ACCESS(uchar)
DEFINE_ACCESS(ushort)
DEFINE_ACCESS(uint)
DEFINE_ACCESS(ulong)

// store_TYPE, for a result that may be too large for the cache. The locks that end a launch make such stores visible.
#define STORE_RESULT(type, p, step, count, x, past_cache)                                    \
  {                                                                                          \
    const VEC(type) result_ = x;                                                             \
    if (CPU_STYLE && sizeof(result_) >= 32 && (past_cache) && (step) == 1 && (count) == W && \
        (size_t)(p) % sizeof(result_) == 0) {                                                \
      STORE_PAST_CACHE((global VEC(type)*)(p), result_);                                     \
    } else {                                                                                 \
      JOIN(store_, type)(p, step, count, result_);                                           \
    }                                                                                        \
  }

// Stored, decode, load, store, load_one and store_one, each with the suffix, for tensors of one dtype.
#define DEFINE_STORED(suffix, type, decoded, encoded)                                                                  \
  typedef type Stored##suffix;                                                                                         \
  INLINE T decode##suffix(VEC(type) bits) { return decoded; }                                                          \
  INLINE T load##suffix(global const type* p, Index step, int count) {                                                 \
    return decode##suffix(load_##type(p, step, count));                                                                \
  }                                                                                                                    \
  INLINE void store##suffix(global type* p, Index step, int count, T value) { store_##type(p, step, count, encoded); } \
  INLINE S load_one##suffix(global const type* p) { return load##suffix(p, 0, 1).s0; }                                 \
  INLINE void store_one##suffix(global type* p, S value) { store##suffix(p, 0, 1, (T)(value)); }

// A work-item's share of the Tasks.
#define EACH_TASK_OF(item, task, tasks) \
  for (long task = (item) * tasks.share, last_ = min(task + tasks.share, tasks.count); task < last_; ++task)
#define EACH_TASK(task, tasks) EACH_TASK_OF (item_id(), task, tasks)

// How many lanes of a vector are in use when `left` elements remain.
INLINE int lanes_for(Index left) { return left < W ? (int)left : W; }

INLINE S sum_of_lanes(T x) {
  UNROLL
  for (int round = 1; round < W; round *= 2) x = (T)(x.even, x.even) + (T)(x.odd, x.odd);
  return x.s0;
}

// Transposes W vectors in registers, by repeated perfect shuffles.
INLINE void transpose(T rows[W]) {
  UNROLL
  for (int round = 1; round < W; round *= 2) {
    T next[W];
    UNROLL
    for (int i = 0; i < W / 2; ++i) {
      next[i] = (T)(rows[2 * i].even, rows[2 * i + 1].even);
      next[W / 2 + i] = (T)(rows[2 * i].odd, rows[2 * i + 1].odd);
    }
    UNROLL
    for (int i = 0; i < W; ++i) rows[i] = next[i];
  }
}
