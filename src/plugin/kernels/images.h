#pragma once

#include <string>

#include "compute/window/window.h"
#include "plugin/context.h"

namespace paddle_opencl::plugin {

// As engines want it: [batch, channels, spatial...], whatever Paddle's data format.
View channels_first(const View& view, const std::string& format);

// Paddle's attributes for a convolution or pooling over `image`, which is channels-first.
struct WindowAttributes {
  Dims taps;
  Dims strides;
  Dims dilations;
  Dims paddings;  // one for each axis, or one for each end of each
  const std::string& padding_algorithm;
};
compute::Window make_window(const Dims& image, const WindowAttributes& attributes);

}  // namespace paddle_opencl::plugin
