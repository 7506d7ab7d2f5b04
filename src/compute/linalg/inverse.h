#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Inverts [batch, n, n] by Gauss-Jordan elimination with partial pivoting. It waits to learn whether all matrices had
// an inverse, and returns that.
bool invert(const Target& target, const View& x, const View& y);

}  // namespace paddle_opencl::compute
