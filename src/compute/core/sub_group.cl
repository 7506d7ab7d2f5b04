// Joins the values of a cluster of work-items: by shuffles as far as a sub-group reaches, and through local memory
// beyond that. The host defines SUB_GROUP_SIZE, which is 1 if there are no shuffles, and whose SHUFFLES they are.

// On Xe2, Intel's compiler would rather spill than narrow its sub-groups from 32.
#if defined(SHUFFLES_INTEL) && SUB_GROUP_SIZE == 16
#define COMBINING_KERNEL __attribute__((intel_reqd_sub_group_size(16))) KERNEL
#else
#define COMBINING_KERNEL KERNEL
#endif

// The value of the work-item whose number differs in that bit.
INLINE uint shuffle_word(uint x, int bit) {
#if defined(SHUFFLES_KHRONOS)
  x = sub_group_shuffle_xor(x, bit);
#elif defined(SHUFFLES_INTEL)
  x = intel_sub_group_shuffle_xor(x, bit);
#elif defined(SHUFFLES_AMD)
  x = __builtin_amdgcn_ds_bpermute(((int)get_local_id(0) ^ bit) * 4, x);
#elif defined(SHUFFLES_NVIDIA)
  asm volatile("shfl.sync.bfly.b32 %0,%1,%2,31,-1;" : "=r"(x) : "r"(x), "r"(bit));
#endif
  return x;
}

#define DEFINE_SHUFFLE(type) \
  INLINE type shuffle_##type(type x, int bit) { return as_##type(shuffle_word(as_uint(x), bit)); }
#define DEFINE_WIDE_SHUFFLE(type)                                                                    \
  INLINE type shuffle_##type(type x, int bit) {                                                      \
    return as_##type((uint2)(shuffle_word(as_uint2(x).s0, bit), shuffle_word(as_uint2(x).s1, bit))); \
  }
DEFINE_SHUFFLE(float)
DEFINE_SHUFFLE(int)
DEFINE_SHUFFLE(uint)
DEFINE_WIDE_SHUFFLE(long)
DEFINE_WIDE_SHUFFLE(ulong)
#ifdef cl_khr_fp64
DEFINE_WIDE_SHUFFLE(double)
#endif

// Below, `op` names a COMBINE_, and a cluster has `members` work-items that stand `pitch` apart. Both are powers of
// two, the same for the whole group, all of which must come here.

// Joins a number of each cluster's members within their sub-group.
#define JOIN_SUB_GROUP(type, op, x, members, pitch)              \
  UNROLL                                                         \
  for (int bit_ = 1; bit_ < SUB_GROUP_SIZE; bit_ *= 2) {         \
    if (bit_ < (pitch) || bit_ >= (members) * (pitch)) continue; \
    const type beside_ = JOIN(shuffle_, type)(x, bit_);          \
    x = COMBINE_##op(x, beside_);                                \
  }

// Gives every member the join of all their vectors. `exchange` is local memory for a vector of each work-item.
#if CPU_STYLE
#define JOIN_CLUSTER(type, op, x, members, pitch, exchange)
#else
#define JOIN_CLUSTER(type, op, x, members, pitch, exchange)                                                      \
  {                                                                                                              \
    UNROLL                                                                                                       \
    for (int l_ = 0; l_ < W; ++l_) JOIN_SUB_GROUP(type, op, LANE_OF(type, x, l_), members, pitch)                \
    const uint span_ = (members) * (pitch), step_ = min(max((uint)(pitch), (uint)SUB_GROUP_SIZE), span_);        \
    if (SUB_GROUP_SIZE == 1 || step_ < span_) {                                                                  \
      const uint place_ = (uint)get_local_id(0) & (span_ - step_);                                               \
      local VEC(type)* const cluster_ = (local VEC(type)*)(exchange) + (get_local_id(0) - place_);               \
      cluster_[place_] = x;                                                                                      \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                              \
      /* Halving takes a barrier each time, so the last 16 values are read by all. */                            \
      uint left_ = span_;                                                                                        \
      for (; left_ > 16 * step_; left_ /= 2) {                                                                   \
        if (place_ < left_ / 2) cluster_[place_] = COMBINE_##op(cluster_[place_], cluster_[place_ + left_ / 2]); \
        barrier(CLK_LOCAL_MEM_FENCE);                                                                            \
      }                                                                                                          \
      x = cluster_[0];                                                                                           \
      for (uint next_ = step_; next_ < left_; next_ += step_) x = COMBINE_##op(x, cluster_[next_]);              \
      barrier(CLK_LOCAL_MEM_FENCE);                                                                              \
    }                                                                                                            \
  }
#endif
