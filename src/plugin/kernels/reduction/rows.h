#pragma once

#include "compute/reduce/reduce.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// The rows of a tensor along some of its axes. No axes means all.
struct Rows {
  Dims shape;
  compute::AxisSet axes;

  Rows(In x, const Dims& listed, bool all = false) : shape(shape_of(x)) {
    all = all || listed.empty();
    for (const int64_t axis : all ? Dims{} : listed) axes.set(normalize_axis(axis, shape.size()));
    if (all) axes = compute::axes_from(0, shape.size());
  }

  double length() const { return static_cast<double>(compute::row_length(shape, axes)); }
  // A tensor with one value for each row, whether or not Paddle kept the axes.
  View one_each(const View& view) const { return view.reshaped(compute::reduced_shape(shape, axes)); }
};

}  // namespace paddle_opencl::plugin
