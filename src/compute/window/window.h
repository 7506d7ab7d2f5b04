#pragma once

#include "compute/core/view.h"

namespace paddle_opencl::compute {

// Images are always [batch, channels, spatial...]; channels-last data is a permuted view of that.

// Along one spatial axis, tap t of output o reads element origin + o * stride + t * dilation. What lies outside the
// image is padding.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t origin = 0;
};
using Window = FixedVector<WindowAxis, 3>;

}  // namespace paddle_opencl::compute
