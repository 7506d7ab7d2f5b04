#pragma once

#include "compute/depthwise/strips.h"

namespace paddle_opencl::compute {

// The GPU style of depthwise convolution with a filter [channels, members of a group, height, width], or without one of
// max pooling. It takes any two-dimensional window with positive dilations. An epilogue needs y to be dense with its
// channels last. For an x of int8 levels, `zero` is that of the padding.
void depthwise_gpu(const Target& target, const Window& window, const View& x, const Output& filter, const View& y,
                   const Epilogue& epilogue = {}, Spread spread = {1, 1}, int zero = 0);
void depthwise_gpu_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                               const View& dfilter);

}  // namespace paddle_opencl::compute
