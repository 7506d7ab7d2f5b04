// Runs a formula's STEPS on each row. The first KEPT axes pick a row and the others walk it, in segments of its
// innermost axis. Vectors run ALONG the row, or else across neighbouring rows. On a GPU `items_per_task` work-items
// share a task and a segment is one vector; on a CPU a work-item has `share` tasks.
//
// If a row is HELD, each work-item has up to four of its segments, reads them once and keeps them in registers. A CPU
// finds a row in its cache, but may keep the terms of one pass for the results. Results that need no pass are written
// with its terms.
//
// With one split, a single launch does everything. Otherwise launch number `phase` walks for that pass alone and leaves
// partial results, from which later launches finish the pass. Names end in _ to keep clear of the formula's.

#define SPLIT (!HELD && JOBS == 1 && params_.splits > 1)

// A walk keeps up its line, and its place in that, without dividing.
#define PER_LINE ((Index)params_.segments_per_line)
#define FIRST_SEGMENT \
  Index segment_ = first_ + item_in_task_, line_ = first_line_, in_line_ = segment_ - line_ * PER_LINE
#define NEXT_SEGMENT                                                                  \
  segment_ += items_per_task_, in_line_ += items_per_task_ - lines_ahead_ * PER_LINE, \
      line_ += lines_ahead_ + (in_line_ >= PER_LINE), in_line_ -= in_line_ >= PER_LINE ? PER_LINE : 0
#define OPEN_SEGMENT                                                          \
  const Index begin_ = in_line_ * (Index)params_.segment_length;              \
  const Index end_ = min(begin_ + (Index)params_.segment_length, SIZE(KEPT)); \
  Index at_[OPERANDS];                                                        \
  EACH_OPERAND (k) at_[k] = row_[k];                                          \
  advance(at_, &geometry_, KEPT + 1, AXES, line_);

#if HELD
#define IN_SLOT(slot, DO, pass) \
  {                             \
    const int slot_ = slot;     \
    if (segment_ < last_) {     \
      OPEN_SEGMENT              \
      DO(pass)                  \
    }                           \
    NEXT_SEGMENT;               \
  }
#define EACH_SEGMENT(DO, pass)                                                          \
  {                                                                                     \
    FIRST_SEGMENT;                                                                      \
    IN_SLOT(0, DO, pass) IN_SLOT(1, DO, pass) IN_SLOT(2, DO, pass) IN_SLOT(3, DO, pass) \
  }
#else
#define EACH_SEGMENT(DO, pass)                          \
  for (FIRST_SEGMENT; segment_ < last_; NEXT_SEGMENT) { \
    OPEN_SEGMENT                                        \
    DO(pass)                                            \
  }
#endif

#if !ALONG
#define AT(k, step) (at_[k] + position_ * STRIDE(KEPT, k))
#define FOR_STEPS(DO, a, pass)                                                               \
  for (Index position_ = begin_; position_ < (CPU_STYLE ? end_ : begin_ + 1); ++position_) { \
    LOOK_ACROSS                                                                              \
    DO(a, pass)                                                                              \
  }
#define JOIN_LANES(pass)
#else
#define AT(k, step) (at_[k] + position_ * (step))
#if CPU_STYLE
// Whole vectors have a loop without tests.
#define FOR_STEPS(DO, a, pass)                                        \
  Index position_ = begin_;                                           \
  ROLLED                                                              \
  for (const int count_ = W; position_ + W <= end_; position_ += W) { \
    DO(a, pass)                                                       \
  }                                                                   \
  if (position_ < end_) {                                             \
    const int count_ = min((int)(end_ - position_), W - 1);           \
    DO(a, pass)                                                       \
  }
#else
#define FOR_STEPS(DO, a, pass)                    \
  const Index position_ = begin_;                 \
  const int count_ = lanes_for(end_ - position_); \
  {DO(a, pass)}
#endif
#define HALVE_VALUE(type, i, x, start, a, b) \
  const VEC(type) even_##x = (VEC(type))(a##x.even, a##x.even), odd_##x = (VEC(type))(a##x.odd, a##x.odd);
#define JOIN_LANES(pass)                                                  \
  UNROLL                                                                  \
  for (int round_ = 1; round_ < W; round_ *= 2) {                         \
    VALUES_##pass(HALVE_VALUE, all_, all_) MERGE(pass, all_, even_, odd_) \
  }
#endif

#define KEPT_TERM kept_[(ulong)position_ / W]
#define TAKE_TERM(a, pass) \
  DECLARE(pass, term_)     \
  TERMS_##pass(term_) AFTER_TERMS_##pass if (ALONG) DROP_SPARE_LANES(pass, term_, count_) MERGE(pass, a, a, term_)
#if CPU_STYLE
// A segment is combined alone before it joins the rest.
#define COMBINE(pass)               \
  DECLARE(pass, part_)              \
  FOR_STEPS(TAKE_TERM, part_, pass) \
  MERGE(pass, all_, all_, part_)
#else
#define COMBINE(pass) FOR_STEPS(TAKE_TERM, all_, pass)
#endif

#define HOLD_STEP(a, pass) HOLD_OPERANDS
#define HOLD(pass) FOR_STEPS(HOLD_STEP, all_, pass)

// While a CPU writes a row from its cache, the next can come from memory.
#define ASK_FOR_NEXT_ROW(k) \
  if (ALONG) PREFETCH_FAR(ADDRESS(k, 1) + STRIDE(0, k));
#define WRITE_STEP(a, pass) \
  LOOK_AHEAD                \
  ELEMENT_RESULTS
#define WRITE(pass) FOR_STEPS(WRITE_STEP, all_, pass)

#define PARTIAL(type, pass, i, split)           \
  ((global type*)(scratch_ + params_.partials + \
                  (((pass * MOST_VALUES + i) * params_.units + unit_) * params_.splits + split) * W))
#define LOAD_PARTIAL(type, i, x, start, a, pass) a##x = VLOAD(PARTIAL(type, pass, i, other_));
#define STORE_PARTIAL(type, i, x, start, a, pass) VSTORE(a##x, PARTIAL(type, pass, i, split_));
#define NOTHING(pass)

#define PASS(pass)                                                                           \
  DECLARE(pass, all_)                                                                        \
  if (active_ && (!SPLIT || params_.phase == pass)) {                                        \
    EACH_SEGMENT(COMBINE, pass)                                                              \
    JOIN_LANES(pass)                                                                         \
  }                                                                                          \
  if (SPLIT && params_.phase > pass) {                                                       \
    for (Index other_ = item_in_task_; other_ < params_.splits; other_ += items_per_task_) { \
      DECLARE(pass, term_)                                                                   \
      VALUES_##pass(LOAD_PARTIAL, term_, pass) MERGE(pass, all_, all_, term_)                \
    }                                                                                        \
  }                                                                                          \
  JOIN_STATES(pass, all_, items_per_task_, item_pitch_, NOTHING)                             \
  if (SPLIT && active_ && params_.phase == pass && item_in_task_ == 0) {                     \
    VALUES_##pass(STORE_PARTIAL, all_, pass)                                                 \
  }                                                                                          \
  PUBLISH(pass, all_)

JOB_KERNEL(COMBINING_KERNEL, reduce) {
  OPEN_JOB
#if CPU_STYLE
  const int items_per_task_ = 1, item_in_task_ = 0;
  const bool active_ = true;
  T kept_[MOST_KEPT_TERMS / W];
  const long first_task_ = group_id() * params_.share;
  for (long task_ = first_task_; task_ < min(first_task_ + params_.share, params_.tasks); ++task_)
#else
  DECLARE_EXCHANGE
  const int items_per_task_ = params_.items_per_task, tasks_per_group_ = GROUP / items_per_task_,
            item_ = get_local_id(0);
  const int item_in_task_ = ALONG ? item_ % items_per_task_ : item_ / tasks_per_group_,
            item_pitch_ = ALONG ? 1 : tasks_per_group_;
  const Index wanted_ = group_id() * tasks_per_group_ + (ALONG ? item_ / items_per_task_ : item_ % tasks_per_group_);
  const bool active_ = wanted_ < params_.tasks;
  const Index task_ = active_ ? wanted_ : 0;
#endif
  {
    const Index split_ = !SPLIT || task_ < params_.units ? 0 : task_ / (Index)params_.units;
    const Index unit_ = task_ - split_ * (Index)params_.units;
    const Index per_split_ = SPLIT ? (params_.segments + params_.splits - 1) / params_.splits : params_.segments;
    const Index first_ = split_ * per_split_, last_ = min(first_ + per_split_, (Index)params_.segments);
    const Index first_line_ = first_ + item_in_task_ < PER_LINE ? 0 : (first_ + item_in_task_) / PER_LINE;
    const Index lines_ahead_ = items_per_task_ < PER_LINE ? 0
                               : PER_LINE == 1            ? items_per_task_
                                                          : items_per_task_ / PER_LINE;

    const Index outer_ = unit_ < params_.units_per_line ? 0 : unit_ / (Index)params_.units_per_line;
    const Index inner_ = (unit_ - outer_ * (Index)params_.units_per_line) * (ALONG ? 1 : W);
    Index row_[OPERANDS];
    EACH_OPERAND (k) row_[k] = inner_ * STRIDE(0, k);
    advance(row_, &geometry_, 1, KEPT, outer_);

    // Outside the loops over a row, operands are read and written at its start.
    const Index *at_ = row_, position_ = 0;
    const int count_ = ALONG ? 1 : lanes_for(SIZE(0) - inner_);
#if HELD
    DECLARE_HELD
    if (active_)
      EACH_SEGMENT
        (HOLD, 0)
#endif
        STEPS
    if (active_ && params_.phase == LAST_PHASE) {
#if WRITES_ELEMENTS
      EACH_SEGMENT
        (WRITE, 0)
#endif
          if (split_ == 0 && item_in_task_ == 0) ROW_RESULTS
    }
  }
}
