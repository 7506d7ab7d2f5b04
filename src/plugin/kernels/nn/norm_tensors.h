#pragma once

#include "compute/normalization/norm.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// A norm's tensors, with its parameters and statistics shaped to broadcast against x.
class NormTensors {
 public:
  NormTensors(const Context& ctx, const View& x, compute::AxisSet axes, compute::AxisSet parameter_axes)
      : ctx_(ctx),
        x_(x),
        axes_(axes),
        statistics_(compute::reduced_shape(x.shape, axes)),
        parameters_(compute::reduced_shape(x.shape, ~parameter_axes)) {}

  compute::Norm norm(Maybe scale, Maybe bias, double epsilon) const {
    return {.x = x_, .axes = axes_, .scale = parameter(scale, 1), .bias = parameter(bias, 0), .epsilon = epsilon};
  }

  Operand parameter(Maybe tensor, double fallback) const { return ctx_.view_or(tensor, parameters_, fallback); }
  View statistic(In tensor) const { return ctx_.view(tensor).reshaped(statistics_); }

  View new_statistic(Out out, DataType dtype) const {
    if (out->numel() != compute::product(statistics_)) out->Resize({compute::product(statistics_)});
    return ctx_.output(out, dtype).reshaped(statistics_);
  }

  Output wanted_statistic(Out out) const {
    return out != nullptr ? Output(new_statistic(out, paddle_type(math_type(x_.dtype)))) : std::nullopt;
  }

  Output parameter_gradient(Out out, Maybe parameter, DataType dtype) const {
    if (out == nullptr) return std::nullopt;
    const Dims shape = parameter ? shape_of(*parameter) : Dims{compute::product(parameters_)};
    return ctx_.output(out, parameter ? parameter->dtype() : wide_type(dtype), shape).reshaped(parameters_);
  }

 private:
  const Context& ctx_;
  View x_;
  compute::AxisSet axes_;
  Dims statistics_;
  Dims parameters_;
};

inline NormTensors by_layer(const Context& ctx, In x, int first_axis) {
  const compute::AxisSet axes = compute::axes_from(normalize_axis(first_axis, x.dims().size()), x.dims().size());
  return {ctx, ctx.view(x), axes, axes};
}

}  // namespace paddle_opencl::plugin
