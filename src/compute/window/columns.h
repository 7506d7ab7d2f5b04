#pragma once

#include "compute/core/view.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// The COLUMNS of columns.cl, for a GPU's window along the last axis of an image.
inline int64_t columns_at_a_time(const WindowAxis& along, const View& image) {
  int64_t starts = image.element_offset() | image.shape.back();
  for (int axis = 0; axis + 1 < image.rank(); ++axis) starts |= image.shape[axis] > 1 ? image.strides[axis] : 0;
  const bool has_pairs = image.strides.back() == 1 && starts % 2 == 0;
  return has_pairs && along.stride == 2 && along.taps > 1 && along.dilation == 1 ? 2 : 1;
}

}  // namespace paddle_opencl::compute
