#pragma once

#include "compute/convolution/convolution.h"

// Convolutions in which each channel has one filter of its own, [channels, 1, height, width]. No tensor is empty.
namespace paddle_opencl::compute::depthwise {

bool applies(const Capabilities& device, const Convolution& form, const View& filter);

void convolve(const Target& target, const Window& window, const View& x, const View& filter, const View& y);
void convolve_transposed(const Target& target, const Window& window, const View& y, const View& filter, const View& x);
void convolve_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                          const View& dfilter);

}  // namespace paddle_opencl::compute::depthwise
