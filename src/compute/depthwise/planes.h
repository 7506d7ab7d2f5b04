#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

// The GPU style of depthwise convolution at stride 1 for small images, as in a network's last stages. A filter is
// [channels, 1, height, width].
namespace paddle_opencl::compute::planes {

bool applies(const Capabilities& device, const Window& window, const View& x, const View& filter, const View& y);

void convolve(const Target& target, const Window& window, const View& x, const View& filter, const View& y);
void convolve_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                          const View& dfilter);

}  // namespace paddle_opencl::compute::planes
