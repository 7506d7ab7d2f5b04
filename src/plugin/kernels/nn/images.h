#pragma once

#include <string>

#include "compute/window/window.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// As engines want it: [batch, channels, spatial...], whatever Paddle's data format.
View channels_first(const View& view, Text format);

// The other way, for a shape.
Dims in_format(Dims shape, Text format);

// Paddle's attributes for a convolution or pooling over `image`, which is channels-first.
struct WindowAttributes {
  Dims taps;
  Dims strides;
  Dims dilations;
  Dims paddings;  // one for each axis, or one for each end of each
  Text padding_algorithm;
};
compute::Window make_window(const Dims& image, const WindowAttributes& attributes);
// The shape of a convolution's result, channels-first too.
Dims convolved_shape(Dims image, int64_t channels, const WindowAttributes& attributes);

}  // namespace paddle_opencl::plugin
