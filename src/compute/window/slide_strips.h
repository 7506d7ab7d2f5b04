#pragma once

#include "compute/window/strips.h"

namespace paddle_opencl::compute {

// The GPU shape of depthwise convolution with a filter [channels, height, width], or without one of max pooling. It
// takes any two-dimensional window with positive dilations. An epilogue needs y to be dense with its channels last.
void slide_strips(const Target& target, const Window& window, const View& x, const Output& filter, const View& y,
                  const Epilogue& epilogue = {}, Spread spread = {1, 1});

}  // namespace paddle_opencl::compute
