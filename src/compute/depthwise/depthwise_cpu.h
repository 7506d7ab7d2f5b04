#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// The CPU style of depthwise convolution with a filter [channels, height, width], or without one of max pooling. The
// window is small, and its dilations may be negative.
void depthwise_cpu(const Target& target, const Window& window, const View& x, const Output& filter, const View& y);
void depthwise_cpu_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                               const View& dfilter);

}  // namespace paddle_opencl::compute
