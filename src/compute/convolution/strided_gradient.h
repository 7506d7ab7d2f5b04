#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// The GPU style's gradient for x of a strided convolution: all phases in one launch. The filter is [group, x's channel,
// y's channel, taps...].
void strided_gradient(const Target& target, const Window& window, const View& y, const View& filter, const View& x);

}  // namespace paddle_opencl::compute
