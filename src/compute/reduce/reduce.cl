// Runs a formula's STEPS on each row. The first KEPT axes pick a row and the others walk it, in segments of its
// innermost axis. Vectors run ALONG the row, or else across neighbouring rows. On a GPU `items_per_task` work-items
// share a task, and on a CPU one has `share` tasks.
//
// With one split, a single launch does everything. Otherwise launch number `phase` walks for that pass alone and leaves
// partial results, from which later launches finish the pass. Names end in _ to keep clear of the formula's.

#define START_SUM(type) 0
#define START_PRODUCT(type) 1
#define START_MAX(type) LOWEST_##type
#define START_MIN(type) HIGHEST_##type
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
#define START(type, op) ((VEC(type))((type)(START_##op(type))))

#define WALKS(pass) (active_ && (params_.splits == 1 || params_.phase == pass))
#define EACH_SEGMENT for (Index segment_ = first_ + item_in_task_; segment_ < last_; segment_ += items_per_task_)
#define OPEN_SEGMENT                                                                                           \
  const Index line_ = params_.segments_per_line == 1 ? segment_ : segment_ / (Index)params_.segments_per_line; \
  const Index begin_ = (segment_ - line_ * (Index)params_.segments_per_line) * (Index)params_.segment_length;  \
  const Index end_ = min(begin_ + (Index)params_.segment_length, SIZE(KEPT));                                  \
  Index at_[OPERANDS];                                                                                         \
  EACH_OPERAND (k) at_[k] = row_[k];                                                                           \
  advance(at_, &geometry_, KEPT + 1, AXES, line_);
#define EACH_STEP for (Index position_ = begin_; position_ < end_; position_ += ALONG ? W : 1)

#if ALONG
#define AT(k, step) (at_[k] + position_ * (step))
#define OPEN_STEP const int count_ = lanes_for(end_ - position_);
#define DROP_SPARE_LANES(type, op, x) \
  if (count_ < W) x = CONVERT(MASK_##type, LANES(int) < count_) ? x : START(type, op);
#define JOIN_LANES(type, op, x)                                               \
  UNROLL for (int round_ = 1; round_ < W; round_ *= 2) {                      \
    x = COMBINE_##op((VEC(type))(x.even, x.even), (VEC(type))(x.odd, x.odd)); \
  }
#else
#define AT(k, step) (at_[k] + position_ * STRIDE(KEPT, k))
#define OPEN_STEP PREFETCH_FAR(ADDRESS(0, 0) + 4 * W);
#define DROP_SPARE_LANES(type, op, x)
#define JOIN_LANES(type, op, x)
#endif

#define DECLARE(type, op, x) VEC(type) x = START(type, op);
#define TAKE(type, op, x, expression)          \
  {                                            \
    VEC(type) term_ = (VEC(type))(expression); \
    DROP_SPARE_LANES(type, op, term_)          \
    x = COMBINE_##op(x, term_);                \
  }
#define PARTIAL(type, value, split) \
  ((global type*)(partials_ + params_.partials + (((value) * params_.units + unit_) * params_.splits + (split)) * W))
#define FINISH(type, op, x, pass, value)                                                                \
  if (params_.splits > 1 && params_.phase > pass) {                                                     \
    for (Index other_ = item_in_task_; other_ < params_.splits; other_ += items_per_task_) {            \
      const VEC(type) term_ = VLOAD(PARTIAL(type, value, other_));                                      \
      x = COMBINE_##op(x, term_);                                                                       \
    }                                                                                                   \
  }                                                                                                     \
  JOIN_TEAM(type, op, x, items_per_task_, item_pitch_, exchange_)                                       \
  if (params_.splits > 1 && WALKS(pass) && item_in_task_ == 0) VSTORE(x, PARTIAL(type, value, split_)); \
  JOIN_LANES(type, op, x)

KERNEL reduce(BUFFERS Geometry geometry_, global ulong* partials_, ReduceParams params_, long tasks_) {
#if CPU_STYLE
  const int items_per_task_ = 1, item_in_task_ = 0;
  const bool active_ = true;
  const long first_task_ = group_id() * params_.share;
  for (long task_ = first_task_; task_ < min(first_task_ + params_.share, tasks_); ++task_)
#else
  local VEC(ulong) exchange_[GROUP];
  const int items_per_task_ = params_.items_per_task, tasks_per_group_ = GROUP / items_per_task_,
            item_ = get_local_id(0);
  const int item_in_task_ = ALONG ? item_ % items_per_task_ : item_ / tasks_per_group_,
            item_pitch_ = ALONG ? 1 : tasks_per_group_;
  const Index wanted_ = group_id() * tasks_per_group_ + (ALONG ? item_ / items_per_task_ : item_ % tasks_per_group_);
  const bool active_ = wanted_ < tasks_;
  const Index task_ = active_ ? wanted_ : 0;
#endif
  {
    const Index split_ = task_ < params_.units ? 0 : task_ / (Index)params_.units;
    const Index unit_ = task_ - split_ * (Index)params_.units;
    const Index per_split_ =
        params_.splits == 1 ? params_.segments : (params_.segments + params_.splits - 1) / params_.splits;
    const Index first_ = split_ * per_split_, last_ = min(first_ + per_split_, (Index)params_.segments);

    const Index outer_ = unit_ < params_.units_per_line ? 0 : unit_ / (Index)params_.units_per_line;
    const Index inner_ = (unit_ - outer_ * (Index)params_.units_per_line) * (ALONG ? 1 : W);
    Index row_[OPERANDS];
    EACH_OPERAND (k) row_[k] = inner_ * STRIDE(0, k);
    advance(row_, &geometry_, 1, KEPT, outer_);

    // Outside the loops over a row, operands are read and written at its start.
    const Index *at_ = row_, position_ = 0;
    const int count_ = ALONG ? 1 : lanes_for(SIZE(0) - inner_);
    STEPS
    if (active_ && params_.phase == LAST_PHASE) {
#if WRITES_ELEMENTS
      EACH_SEGMENT {
        OPEN_SEGMENT
        EACH_STEP {
          OPEN_STEP
          ELEMENT_RESULTS
        }
      }
#endif
      if (split_ == 0 && item_in_task_ == 0) ROW_RESULTS
    }
  }
}
