#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The int64 positions that sort x along an axis, in a view of x's shape. Equal elements keep their order. As in
// NumPy, NaN is the largest number and the two zeros are equal.
Temporary argsort(const Target& target, const View& x, int axis, bool descending = false);
// The first `count` of them. A few are found without sorting the rest.
Temporary first_in_order(const Target& target, const View& x, int axis, bool descending, int64_t count);
// As many as the results have room for, with their elements.
void take_first_in_order(const Target& target, const View& x, int axis, bool descending, const View& sorted,
                         const View& positions);

}  // namespace paddle_opencl::compute
