#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The unscaled discrete Fourier transform along one axis of a dense complex tensor, in O(n log n) for any length. The
// exponent's sign is negative if `forward`.
Temporary fft(const Target& target, const Temporary& x, int axis, bool forward);

}  // namespace paddle_opencl::compute
