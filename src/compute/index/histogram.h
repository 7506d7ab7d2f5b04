#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Sets each total to the sum of the weights, or else the number, of the elements in its bin. All are dense vectors.
// Bins are int64 and below the number of totals, and a negative one is no bin. Weights have the totals' dtype.
void histogram(const Target& target, const View& bins, const Output& weights, const View& totals);

}  // namespace paddle_opencl::compute
