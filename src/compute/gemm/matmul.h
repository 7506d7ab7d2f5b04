#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// out = x @ y, for operands of two axes or more whose leading axes broadcast. Where `out` has size 1 or no axis against
// one of those, the products are summed along it, as a gradient needs.
void matmul(const Target& target, const View& x, const View& y, const View& out);

}  // namespace paddle_opencl::compute
