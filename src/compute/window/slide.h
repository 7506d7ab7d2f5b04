#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Direct kernels for small two-dimensional windows that stay within one channel. The window is compiled in.
bool can_slide(const Window& window);

// Depthwise convolution, with a filter [channels, height, width]. The CPU shape also takes negative dilations.
void slide_filter(const Target& target, const Window& window, const View& x, const View& filter, const View& y);
void slide_max(const Target& target, const Window& window, const View& x, const View& y);
// In the CPU shape only.
void slide_filter_grad(const Target& target, const Window& window, const View& x, const View& dy, const View& dfilter);

}  // namespace paddle_opencl::compute
