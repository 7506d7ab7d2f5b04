enum { MOST_KEPT_TERMS = 8192 };

// A unit is one row, or a vector of neighbouring rows. A task is one split of it.
typedef struct {
  long units, units_per_line;
  long segments, segments_per_line, segment_length;
  long items_per_task, splits, share, phase, tasks, partials;
} ReduceParams;
