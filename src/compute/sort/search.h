#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Where each value would go in its row of `sorted`. All are dense; `sorted` is one row, or has the values' rows.
// NaN is the largest number.
void search_sorted(const Target& target, const View& sorted, const View& values, bool after_equals, const View& places);

}  // namespace paddle_opencl::compute
