#pragma once

#include "compute/gemm/method.h"

namespace paddle_opencl::compute::gemm {

// What one work-group does. Costs count the instructions of single work-items.
struct GroupWork {
  double items = 0;  // one with more than 4x4 sums has more work under way, and counts for more
  double fixed = 0;
  double per_term = 0;  // for each step along k
};

// `whole` with k cut into `least` splits and more, as long as that could help, each with its estimated time. A split is
// a multiple of `unit`.
Plans with_splits(const Capabilities& device, const Problem& problem, Plan whole, GroupWork work, int64_t least,
                  int64_t unit);

}  // namespace paddle_opencl::compute::gemm
