// A row that is split takes a launch for each phase, and any other only the last.
enum { SCAN_TOTALS, SCAN_CARRIES, SCAN_RESULTS };

// A unit is one row, or a vector of neighbouring rows. A task is one split of it, which a cluster walks in `steps`.
typedef struct {
  long units, units_per_line, splits, partials;
  long phase, length, steps, cluster, exclusive, tasks, share;
} ScanParams;
