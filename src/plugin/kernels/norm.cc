#include "compute/row/norm.h"

#include "compute/copy/copy.h"
#include "plugin/kernels/groups.h"
#include "plugin/kernels/images.h"

namespace paddle_opencl::plugin {
namespace {

using In = const DenseTensor&;
using Maybe = const OptionalTensor&;

// A norm's tensors, with its parameters and statistics shaped to broadcast against x.
class Shaped {
 public:
  Shaped(const Context& ctx, const View& x, compute::AxisSet axes, compute::AxisSet parameter_axes)
      : ctx_(ctx),
        x_(x),
        axes_(axes),
        statistics_(compute::reduced_shape(x.shape, axes)),
        parameters_(compute::reduced_shape(x.shape, ~parameter_axes)) {}

  compute::Norm norm(Maybe scale, Maybe bias, float epsilon) const {
    return {.x = x_,
            .axes = axes_,
            .scale = ctx_.view_or(scale, parameters_, 1),
            .bias = ctx_.view_or(bias, parameters_, 0),
            .epsilon = epsilon};
  }

  View statistic(In tensor) const { return ctx_.view(tensor).reshaped(statistics_); }

  View new_statistic(DenseTensor* out, DataType dtype) const {
    if (out->numel() != compute::product(statistics_)) out->Resize({compute::product(statistics_)});
    return ctx_.output(out, dtype).reshaped(statistics_);
  }

  Output parameter_gradient(DenseTensor* out, Maybe parameter, DataType dtype) const {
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

Shaped by_layer(const Context& ctx, In x, int first_axis) {
  const compute::AxisSet axes =
      compute::axes_from(compute::normalize_axis(first_axis, x.dims().size()), x.dims().size());
  return {ctx, ctx.view(x), axes, axes};
}

void layer_norm(const Context& ctx, In x, Maybe scale, Maybe bias, float epsilon, int first_axis, DenseTensor* out,
                DenseTensor* mean, DenseTensor* variance) {
  const Shaped shaped = by_layer(ctx, x, first_axis);
  const auto wanted = [&](DenseTensor* statistic) {
    return statistic != nullptr ? Output(shaped.new_statistic(statistic, wide_type(x.dtype()))) : std::nullopt;
  };
  compute::layer_norm(ctx, shaped.norm(scale, bias, epsilon), ctx.output(out, x.dtype()), wanted(mean),
                      wanted(variance));
}

void layer_norm_grad(const Context& ctx, In x, Maybe scale, Maybe bias, In mean, In variance, In dout, float epsilon,
                     int first_axis, DenseTensor* dx, DenseTensor* dscale, DenseTensor* dbias) {
  const Shaped shaped = by_layer(ctx, x, first_axis);
  compute::layer_norm_grad(ctx, shaped.norm(scale, paddle::none, epsilon),
                           {.mean = shaped.statistic(mean), .variance = shaped.statistic(variance)}, ctx.view(dout),
                           {.x = ctx.output_like(dx, x),
                            .scale = shaped.parameter_gradient(dscale, scale, x.dtype()),
                            .bias = shaped.parameter_gradient(dbias, bias, x.dtype())});
}

Shaped by_channel(const Context& ctx, In x, const std::string& format) {
  require(x.dims().size() >= 2, "needs a batch and a channel axis, but got shape {}", shape_of(x));
  return {ctx, channels_first(ctx.view(x), format), ~compute::only_axis(1), compute::only_axis(1)};
}

void batch_norm(const Context& ctx, In x, In mean, In variance, Maybe scale, Maybe bias, bool is_test, float momentum,
                float epsilon, const std::string& format, bool use_global_stats, bool trainable_statistics,
                DenseTensor* out, DenseTensor* mean_out, DenseTensor* variance_out, DenseTensor* saved_mean,
                DenseTensor* saved_inverse_deviation, DenseTensor* reserve) {
  const Shaped shaped = by_channel(ctx, x, format);
  const compute::Norm norm = shaped.norm(scale, bias, epsilon);
  const View y = channels_first(ctx.output(out, x.dtype()), format);
  const compute::Moments running{.mean = shaped.statistic(mean), .variance = shaped.statistic(variance)};
  const compute::Moments updated{.mean = shaped.new_statistic(mean_out, mean.dtype()),
                                 .variance = shaped.new_statistic(variance_out, variance.dtype())};
  const compute::BatchStatistics batch{
      .mean = shaped.new_statistic(saved_mean, wide_type(x.dtype())),
      .inverse_deviation = shaped.new_statistic(saved_inverse_deviation, wide_type(x.dtype()))};
  if (reserve != nullptr) ctx.output(reserve, DataType::UINT8, {0});

  const bool frozen = use_global_stats || (is_test && !trainable_statistics);
  if (!frozen && compute::row_length(y.shape, norm.axes) > 1) {
    compute::batch_norm(ctx, norm, running, momentum, y, updated, batch);
    return;
  }
  compute::copy(ctx, running.mean, updated.mean);
  compute::copy(ctx, running.variance, updated.variance);
  if (frozen) {
    compute::frozen_batch_norm(ctx, norm, running, y);
  } else {  // one value has no spread, and Paddle passes it through
    compute::copy(ctx, norm.x, y);
  }
}

void batch_norm_grad(const Context& ctx, In x, Maybe scale, Maybe bias, Maybe mean, Maybe variance, In saved_mean,
                     In saved_inverse_deviation, Maybe /*reserve*/, In dout, float /*momentum*/, float epsilon,
                     const std::string& format, bool is_test, bool use_global_stats, bool trainable_statistics,
                     DenseTensor* dx, DenseTensor* dscale, DenseTensor* dbias) {
  const Shaped shaped = by_channel(ctx, x, format);
  const compute::Norm norm = shaped.norm(scale, paddle::none, epsilon);
  const View dy = channels_first(ctx.view(dout), format);
  compute::NormGradients gradients{.x = ctx.output_like(dx, x),
                                   .scale = shaped.parameter_gradient(dscale, scale, x.dtype()),
                                   .bias = shaped.parameter_gradient(dbias, bias, x.dtype())};
  if (gradients.x) gradients.x = channels_first(*gradients.x, format);

  if (use_global_stats || (is_test && !trainable_statistics)) {
    require(mean && variance, "the running mean and variance are missing");
    compute::frozen_batch_norm_grad(
        ctx, norm, {.mean = shaped.statistic(*mean), .variance = shaped.statistic(*variance)}, dy, gradients);
  } else if (compute::row_length(dy.shape, norm.axes) > 1) {
    compute::batch_norm_grad(
        ctx, norm,
        {.mean = shaped.statistic(saved_mean), .inverse_deviation = shaped.statistic(saved_inverse_deviation)}, dy,
        gradients);
  } else {
    if (gradients.x) compute::copy(ctx, dy, *gradients.x);
    if (gradients.scale) compute::zero(ctx, *gradients.scale);
    if (gradients.bias) compute::zero(ctx, *gradients.bias);
  }
}

}  // namespace

void add_norm_kernels(Registry& registry) {
  registry.add<"layer_norm", layer_norm>(kFloats);
  registry.add<"layer_norm_grad", layer_norm_grad>(kFloats);
  registry.add<"batch_norm", batch_norm>(kFloats);
  registry.add<"batch_norm_grad", batch_norm_grad>(kFloats);
}

}  // namespace paddle_opencl::plugin
