// Runs BODY on every vector. Axis 0 is a line of `per_line` vectors, whose last may be partly used. On a GPU a
// work-item has one vector, and on a CPU a run of `share` of them.
// Names end in _ to keep clear of the formula's.

#define AT(k, step) (at_[k] + position_ * (step))

#undef STORE
#define STORE(type, k, step, bits) STORE_RESULT(type, ADDRESS(k, step), step, count_, bits, past_cache_)

// No prefetcher can guess which row a key names, so the start of a later one is asked for.
#define LINES_AHEAD 12
#define LATER(k) (buffer##k + geometry_.offset[k] + at_[k] + LINES_AHEAD * STRIDE(1, k))
#define ASK_FOR_ROW(k, key) \
  UNROLL                    \
  for (int i = 0; i < 4; ++i) PREFETCH_FAR((global const char*)LATER(k) + *LATER(key) + 64 * i);

JOB_KERNEL(KERNEL, map) {
  OPEN_JOB
  const long per_line_ = params_.per_line, vectors_ = params_.vectors, share_ = params_.share,
             past_cache_ = params_.past_cache;
#if CPU_STYLE
  // A long run of vectors, which steps from line to line without dividing.
  const long first_ = group_id() * share_;
  long left_ = min(share_, vectors_ - first_);
  long line_ = first_ / per_line_;
  long position_ = (first_ - line_ * per_line_) * W;
  while (left_ > 0) {
    Index at_[OPERANDS];
    EACH_OPERAND (k) at_[k] = 0;
    advance(at_, &geometry_, 1, AXES, line_);
    for (long next_ = line_ % SIZE(1); next_ < SIZE(1) && left_ > 0; ++next_, ++line_, position_ = 0) {
      const long end_ = min(SIZE(0), position_ + left_ * W);
      left_ -= (end_ - position_ + W - 1) / W;
      if (next_ + LINES_AHEAD < SIZE(1)) LOOK_AHEAD
#if LIGHT
      // Tests at each step would take as long as the work.
      for (; !past_cache_ && position_ + W <= end_; position_ += W) {
        const int count_ = W, past_cache_ = 0;
        BODY
      }
#endif
      for (; position_ < end_; position_ += W) {
        const int count_ = lanes_for(end_ - position_);
        BODY
      }
      EACH_OPERAND (k) at_[k] += STRIDE(1, k);
    }
  }
#else
  const Index vector_ = (Index)group_id() * GROUP + (Index)get_local_id(0);
  if (vector_ >= (Index)vectors_) return;
  const Index line_ = vector_ < (Index)per_line_ ? 0 : vector_ / (Index)per_line_;
  const Index position_ = (vector_ - line_ * (Index)per_line_) * W;
  Index at_[OPERANDS];
  EACH_OPERAND (k) at_[k] = 0;
  advance(at_, &geometry_, 1, AXES, line_);
  const int count_ = lanes_for(SIZE(0) - position_);
  BODY
#endif
}
