// Runs a formula's one pass along the axis after the KEPT ones, and stores its RESULTS for each element. Vectors run
// ALONG that axis, or else across neighbouring rows. On a GPU a cluster takes neighbouring vectors at each step.
//
// The first phase leaves each split's total, the second turns those into what comes before each split, and the last
// starts from there. Sums go by aligned halves (Sklansky), so within a split a zero repeats the result before it.

#define AT(k, step) (row_[k] + position_ * (ALONG ? (step) : STRIDE(KEPT, k)))
#define EXCHANGED 1

#define PARTIAL(type, i, split)                                                                               \
  (ALONG ? (global type*)(scratch_ + params_.partials + (i * params_.units + unit_) * params_.splits) + split \
         : (global type*)(scratch_ + params_.partials + ((i * params_.units + unit_) * params_.splits + split) * W))
#define LOAD_PARTIALS(type, i, x, start, a, split)  \
  {                                                 \
    global const type* p = PARTIAL(type, i, split); \
    const int count = lanes_, step = 1;             \
    a##x = LANEWISE(type, CLAMPED_LANE);            \
  }
#define STORE_PARTIALS(type, i, x, start, a, split)                         \
  UNROLL                                                                    \
  for (int l_ = 0; l_ < W; ++l_) {                                          \
    if (l_ < lanes_) PARTIAL(type, i, split)[l_] = LANE_OF(type, a##x, l_); \
  }

#define REARRANGE(type, to, from, PICK_LANE) \
  {                                          \
    const VEC(type) lanes_of_ = from;        \
    typedef type Lane;                       \
    to = LANEWISE(type, PICK_LANE);          \
  }
#define LAST_LANE(l) LANE_OF(Lane, lanes_of_, W - 1)
#define END_OF_EARLIER_HALF(l) LANE_OF(Lane, lanes_of_, (l & -(2 * half_)) + half_ - 1)
#define LANE_BEFORE(l) LANE_OF(Lane, lanes_of_, l > 0 ? l - 1 : 0)
#define LAST_VALUE(type, i, x, start, a, b) REARRANGE(type, a##x, b##x, LAST_LANE)
#define HALF_VALUE(type, i, x, start, a, b) REARRANGE(type, a##x, b##x, END_OF_EARLIER_HALF)
#define KEEP_LATER_HALF(type, i, x, start, a, b) a##x = CONVERT(MASK_##type, (LANES(int) & half_) != 0) ? b##x : a##x;
#define DELAY_VALUE(type, i, x, start, a, b) \
  REARRANGE(type, a##x, a##x, LANE_BEFORE)   \
  a##x = CONVERT(MASK_##type, LANES(int) == 0) ? b##x : a##x;

#define SCAN_HALVES(half)                    \
  if (half < W) {                            \
    const int half_ = half < W ? half : 1;   \
    DECLARE(0, joined_)                      \
    VALUES_0(HALF_VALUE, joined_, run_)      \
    MERGE(0, joined_, joined_, run_)         \
    VALUES_0(KEEP_LATER_HALF, run_, joined_) \
  }
#define TAKE_EARLIER(pass)           \
  if (IS_LATER) {                    \
    MERGE(0, run_, other_, run_)     \
    MERGE(0, ahead_, other_, ahead_) \
  }

COMBINING_KERNEL scan(BUFFERS Geometry geometry_, global ulong* scratch_, ScanParams params_) {
#if CPU_STYLE
  const int cluster_ = 1, member_ = 0;
  const bool active_ = true;
  const long first_task_ = group_id() * params_.share;
  for (long task_ = first_task_; task_ < min(first_task_ + params_.share, params_.tasks); ++task_)
#else
  DECLARE_EXCHANGE
  const int cluster_ = ALONG ? params_.cluster : 1, member_ = get_local_id(0) & (cluster_ - 1);
  const Index wanted_ = item_id() >> popcount(cluster_ - 1);
  const bool active_ = wanted_ < params_.tasks;
  const Index task_ = active_ ? wanted_ : 0;
#endif
  {
    const Index split_ = task_ / (Index)params_.units, unit_ = task_ - split_ * (Index)params_.units;
    const Index outer_ = unit_ / (Index)params_.units_per_line;
    const Index inner_ = (unit_ - outer_ * (Index)params_.units_per_line) * (ALONG ? 1 : W);
    Index row_[OPERANDS];
    EACH_OPERAND (k) row_[k] = inner_ * STRIDE(0, k);
    advance(row_, &geometry_, 1, KEPT, outer_);

    DECLARE(0, before_)  // the split
    DECLARE(0, carry_)   // within it
    if (params_.phase == SCAN_RESULTS && params_.splits > 1) {
      const int lanes_ = ALONG ? 1 : W;
      VALUES_0(LOAD_PARTIALS, before_, split_)
    }
    const Index stride_ = ALONG ? cluster_ * W : 1, first_ = split_ * (Index)params_.steps * stride_;
    const Index end_ = min(first_ + (Index)params_.steps * stride_, (Index)params_.length);
    // Barriers need the same steps in all work-items.
    const Index stop_ = CPU_STYLE ? end_ : first_ + (Index)params_.steps * stride_;
    Index start_ = first_;
    do {
      const Index position_ = start_ + member_ * W;
      const bool inside_ = active_ && position_ < end_;
      const int count_ = lanes_for(ALONG ? end_ - position_ : SIZE(0) - inner_), lanes_ = ALONG ? count_ : W;
      DECLARE(0, run_)
      if (inside_) {
        if (params_.phase == SCAN_CARRIES) {
          VALUES_0(LOAD_PARTIALS, run_, position_)
        } else {
          TERMS_0(run_)
        }
        if (ALONG) DROP_SPARE_LANES(0, run_, count_)
      }
      DECLARE(0, ahead_)  // of this vector, within the step
      DECLARE(0, total_)  // of the step
#if ALONG
      SCAN_HALVES(1)
      SCAN_HALVES(2)
      SCAN_HALVES(4)
      SCAN_HALVES(8)
      VALUES_0(LAST_VALUE, total_, run_)
      JOIN_STATES(0, total_, cluster_, 1, TAKE_EARLIER)
      if (params_.exclusive) {
        VALUES_0(DELAY_VALUE, run_, ahead_)
      }
#else
      COPY(0, total_, run_)
      if (params_.exclusive) {
        COPY(0, run_, ahead_)
      }
#endif
      if (inside_ && params_.phase != SCAN_TOTALS) {
        MERGE(0, run_, carry_, run_)
        MERGE(0, run_, before_, run_)
        if (params_.phase == SCAN_CARRIES) {
          VALUES_0(STORE_PARTIALS, run_, position_)
        } else {
          PUBLISH(0, run_)
          RESULTS
        }
      }
      MERGE(0, carry_, carry_, total_)
    } while ((start_ += stride_) < stop_);
    if (active_ && params_.phase == SCAN_TOTALS && member_ == 0) {
      const int lanes_ = ALONG ? 1 : W;
      VALUES_0(STORE_PARTIALS, carry_, split_)
    }
  }
}
