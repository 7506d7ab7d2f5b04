#pragma once

#include "compute/epilogue/epilogue.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Forward windows over dense images [batch, height, width, channels], with vectors along the channels.

// Whether x, as [batch, channels, height, width], is such an image and has a whole vector of channels.
bool has_channel_vectors(const Target& target, const View& x);

// Depthwise convolution with dense taps [height, width, channels], or without taps the maximum. For an x of
// int8 levels, `zero` is that of the padding.
void depthwise_nhwc(const Target& target, const Window& window, const View& x, const Output& taps, const View& y,
                    const Epilogue& epilogue = {}, int zero = 0);

}  // namespace paddle_opencl::compute
