// The combiners, and what a kernel does with a state: the values that one pass combines. A state is a set of variables
// with one prefix. pass_code.h says what the host defines for each pass.

#define LOWEST_float -INFINITY
#define LOWEST_double -INFINITY
#define LOWEST_int INT_MIN
#define LOWEST_long LONG_MIN
#define LOWEST_uint 0
#define LOWEST_ulong 0
#define HIGHEST_float INFINITY
#define HIGHEST_double INFINITY
#define HIGHEST_int INT_MAX
#define HIGHEST_long LONG_MAX
#define HIGHEST_uint UINT_MAX
#define HIGHEST_ulong ULONG_MAX

// START_ is value number i of no elements. MERGE_ takes the results, then the earlier values and the later ones.
#define START_SUM(type, i) 0
#define START_PRODUCT(type, i) 1
#define START_MAX(type, i) LOWEST_##type
#define START_MIN(type, i) HIGHEST_##type
#define MERGE_SUM(x, a, b) x = a + b;
#define MERGE_PRODUCT(x, a, b) x = a * b;
#define MERGE_MAX(x, a, b) x = RUNNING_MAX(a, b);
#define MERGE_MIN(x, a, b) x = RUNNING_MIN(a, b);

// A NaN wins. Of equals the lower label does.
#define START_ARGMAX(type, i) (i == 0 ? (type)LOWEST_##type : (type)HIGHEST_##type)
#define START_ARGMIN(type, i) HIGHEST_##type
#define MERGE_EXTREME(beats, x, i, a, j, b, k)                                                 \
  {                                                                                            \
    const VEC(JOIN(MASK_, S)) wins_ = (b beats a) | (b != b), loses_ = (a beats b) | (a != a); \
    i = CONVERT(long, wins_ == loses_) ? min(j, k) : CONVERT(long, wins_) ? k : j;             \
    x = wins_ ? b : a;                                                                         \
  }
#define MERGE_ARGMAX(x, i, a, j, b, k) MERGE_EXTREME(>, x, i, a, j, b, k)
#define MERGE_ARGMIN(x, i, a, j, b, k) MERGE_EXTREME(<, x, i, a, j, b, k)

// The online softmax of Milakov and Gimelshein.
#define START_SUM_EXP(type, i) (i == 0 ? -INFINITY : 0)
#define MERGE_SUM_EXP(top, total, a, of_a, b, of_b)                   \
  {                                                                   \
    const T decay_ = exponential(where(a == b, 0, -fabs(a - b)));     \
    total = where(a < b, of_a * decay_ + of_b, of_b * decay_ + of_a); \
    top = LARGER(a, b);                                               \
  }

// The lanes of a count seldom differ, and a GPU takes a dozen instructions for each quotient.
#define SHARE_OF(part, whole) \
  (!CPU_STYLE && all((part == part.s0) & ((whole) == (whole).s0)) ? (T)(part.s0 / (whole).s0) : part / (whole))

// The update of Welford and Chan, which does not cancel when the mean is large.
#define START_MOMENTS(type, i) 0
#define MERGE_MOMENTS(mean, spread, count, a, spread_a, count_a, b, spread_b, count_b)                 \
  {                                                                                                    \
    const T gap_ = b - a, step_ = gap_ * where(count_a == 0, 1, SHARE_OF(count_b, count_a + count_b)); \
    spread = spread_a + spread_b + gap_ * count_a * step_;                                             \
    mean = a + step_;                                                                                  \
    count = count_a + count_b;                                                                         \
  }

// A product stays near 1 and counts its powers of two apart, so that no part of it leaves the range of floats.
#define START_SCALED_PRODUCT(type, i) (i == 0)
#define START_COMPLEX_PRODUCT(type, i) (i == 0)
#define EXCESS(size) where(size > 256, 16, where(size < C(0x1p-8f), -16, 0))
#define WITHOUT(excess) where(excess > 0, C(0x1p-16f), where(excess < 0, 65536, 1))
#define MERGE_SCALED_PRODUCT(x, exponent, a, of_a, b, of_b)     \
  {                                                             \
    const T product_ = a * b, excess_ = EXCESS(fabs(product_)); \
    x = product_ * WITHOUT(excess_);                            \
    exponent = of_a + of_b + excess_;                           \
  }
#define MERGE_COMPLEX_PRODUCT(re, im, exponent, a_re, a_im, of_a, b_re, b_im, of_b) \
  {                                                                                 \
    const T re_ = a_re * b_re - a_im * b_im, im_ = a_re * b_im + a_im * b_re;       \
    const T excess_ = EXCESS(fabs(re_) + fabs(im_));                                \
    re = re_ * WITHOUT(excess_);                                                    \
    im = im_ * WITHOUT(excess_);                                                    \
    exponent = of_a + of_b + excess_;                                               \
  }

#define STARTED(type, start) ((VEC(type))((type)(start)))
#define DECLARE_VALUE(type, i, x, start, a, b) VEC(type) a##x = STARTED(type, start);
#define COPY_VALUE(type, i, x, start, a, b) a##x = b##x;
#define PUBLISH_VALUE(type, i, x, start, a, b) const VEC(type) x = a##x;
#define DROP_VALUE(type, i, x, start, a, used) \
  a##x = CONVERT(MASK_##type, LANES(int) < (used)) ? a##x : STARTED(type, start);

#define DECLARE(pass, a) VALUES_##pass(DECLARE_VALUE, a, a)
#define COPY(pass, to, from) VALUES_##pass(COPY_VALUE, to, from)
#define MERGE(pass, to, earlier, later) MERGE_##pass(to, earlier, later)
// Gives the values the names by which the formula knows them.
#define PUBLISH(pass, a) VALUES_##pass(PUBLISH_VALUE, a, a)
#define DROP_SPARE_LANES(pass, a, used) \
  if ((used) < W) {                     \
    VALUES_##pass(DROP_VALUE, a, used)  \
  }

// Work-items exchange EXCHANGED lanes of a state: all, or one if they are the same.
#define DECLARE_EXCHANGE local Widest exchange_[MOST_VALUES * EXCHANGED * GROUP];
#define EACH_EXCHANGED \
  UNROLL               \
  for (int l_ = 0; l_ < EXCHANGED; ++l_)
#define SPREAD_OUT(x) \
  if (EXCHANGED == 1) x = x.s0;
#define MAILBOX(type, i, item) ((local type*)(exchange_ + (i * EXCHANGED + l_) * GROUP))[item]
#define SHUFFLE_VALUE(type, i, x, start, a, b)                                            \
  EACH_EXCHANGED LANE_OF(type, a##x, l_) = shuffle_##type(LANE_OF(type, b##x, l_), bit_); \
  SPREAD_OUT(a##x)
#define POST_VALUE(type, i, x, start, a, b) EACH_EXCHANGED MAILBOX(type, i, get_local_id(0)) = LANE_OF(type, b##x, l_);
#define FETCH_VALUE(type, i, x, start, a, b)                                         \
  EACH_EXCHANGED LANE_OF(type, a##x, l_) = MAILBOX(type, i, get_local_id(0) ^ bit_); \
  SPREAD_OUT(a##x)

// A butterfly over a cluster, whose sizes are as for JOIN_CLUSTER. In each round a member has in `other_` the state of
// the neighbouring part of the cluster, does ROUND(pass), and merges the two. All end with the same bits.
#if CPU_STYLE
#define JOIN_STATES(pass, a, members, pitch, ROUND)
#else
#define IS_LATER ((get_local_id(0) & bit_) != 0)
#define ORDER_VALUE(type, i, x, start, a, b) \
  const VEC(type) earlier_##x = IS_LATER ? b##x : a##x, later_##x = IS_LATER ? a##x : b##x;
// clang-format off
#define MEET(pass, a, TAKE_VALUE, ROUND)  \
  {                                       \
    DECLARE(pass, other_)                 \
    VALUES_##pass(TAKE_VALUE, other_, a)  \
    ROUND(pass)                           \
    VALUES_##pass(ORDER_VALUE, a, other_) \
    MERGE(pass, a, earlier_, later_)      \
  }
// The second loop is a do-while, as PoCL's compiler copies all that follows a barrier which may be skipped.
#define JOIN_STATES(pass, a, members, pitch, ROUND)                                   \
  {                                                                                   \
    const int span_ = (members) * (pitch);                                            \
    int bit_ = pitch;                                                                 \
    ROLLED for (; bit_ < min(span_, SUB_GROUP_SIZE) && SUB_GROUP_SIZE > 1; bit_ *= 2) \
      MEET(pass, a, SHUFFLE_VALUE, ROUND)                                             \
    if (SUB_GROUP_SIZE == 1 || bit_ < span_) {                                        \
      do {                                                                            \
        VALUES_##pass(POST_VALUE, a, a)                                               \
        barrier(CLK_LOCAL_MEM_FENCE);                                                 \
        if (bit_ < span_) MEET(pass, a, FETCH_VALUE, ROUND)                           \
        barrier(CLK_LOCAL_MEM_FENCE);                                                 \
      } while ((bit_ *= 2) < span_);                                                  \
    }                                                                                 \
  }
// clang-format on
#endif
