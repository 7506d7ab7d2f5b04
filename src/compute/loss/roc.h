#pragma once

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// The area under the ROC curve, from counts that are kept between batches.
struct RocCounts {
  // Dense int64 vectors with a count for each of thresholds + 1 bins. With a `window` they have those for each of the
  // last so many batches, then their sum, and last the number of batches.
  View positives, negatives;
  int64_t thresholds, window;
};

// Counts a batch of scores from 0 to 1, unless its `weight` is 0.
void count_for_roc(const Target& target, const RocCounts& counts, const View& scores, const View& labels,
                   const Operand& weight);
Temporary area_under_roc(const Target& target, const RocCounts& counts, DType dtype);

}  // namespace paddle_opencl::compute
