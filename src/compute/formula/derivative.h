#pragma once

#include "compute/formula/formula.h"

namespace paddle_opencl::compute {

// The formula with the same parameters whose results are the derivatives of this one's by a parameter. Both are
// elementwise and real, so it can be differentiated again. At a jump or a rounding it takes the slope around it.
Formula derivative(Formula formula, int parameter);

}  // namespace paddle_opencl::compute
