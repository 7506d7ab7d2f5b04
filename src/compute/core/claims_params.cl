enum { CLAIMS_SPACING = 32 };  // between counters, so that each has its own pair of cache lines

// `count` tasks, in pieces of `share`. Those form one range for each work-item.
typedef struct {
  long count, share, ranges;
} Claims;
