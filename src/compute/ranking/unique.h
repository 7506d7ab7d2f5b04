#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The distinct columns of a matrix, in lexicographic order. All are int64.
struct Distinct {
  Temporary first;    // where each first stands
  Temporary counts;   // how often it does
  Temporary inverse;  // for each column, which of them it is
};
Distinct distinct_columns(const Target& target, const View& matrix, bool with_inverse);

}  // namespace paddle_opencl::compute
