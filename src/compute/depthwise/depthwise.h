#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

// Convolutions in which each channel has one filter of its own, [channels, 1, height, width]. A GPU also takes
// groups of a few channels, with as many outputs as inputs, for which a product's tiles are far too wide. No tensor is
// empty.
namespace paddle_opencl::compute::depthwise {

bool applies(const Capabilities& device, const Window& window, int64_t groups, const View& image, const View& filter);

void convolve(const Target& target, const Window& window, const View& x, const View& filter, const View& y);
void convolve_transposed(const Target& target, const Window& window, const View& y, const View& filter, const View& x);
void convolve_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                          const View& dfilter);

// Whether the CPU style can compile a window in. Larger ones would unroll into very long programs.
bool is_small(const Window& window);
// The same kernels, with a maximum in place of the weighted sum. The window is small.
void max_pool(const Target& target, const Window& window, const View& x, const View& y);

}  // namespace paddle_opencl::compute::depthwise
