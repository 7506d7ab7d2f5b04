#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/kernels/groups.h"
#include "plugin/kernels/images.h"
#include "plugin/kernels/shaped_norm.h"

namespace paddle_opencl::plugin {
namespace {

void layer_norm(const Context& ctx, In x, Maybe scale, Maybe bias, float epsilon, int first_axis, Out out, Out mean,
                Out variance) {
  const Shaped shaped = by_layer(ctx, x, first_axis);
  compute::layer_norm(ctx, shaped.norm(scale, bias, epsilon), ctx.output(out, x.dtype()), shaped.wanted_statistic(mean),
                      shaped.wanted_statistic(variance));
}

void layer_norm_grad(const Context& ctx, In x, Maybe scale, Maybe bias, In mean, In variance, In dout, float epsilon,
                     int first_axis, Out dx, Out dscale, Out dbias) {
  const Shaped shaped = by_layer(ctx, x, first_axis);
  compute::layer_norm_grad(ctx, shaped.norm(scale, paddle::none, epsilon),
                           {.mean = shaped.statistic(mean), .variance = shaped.statistic(variance)}, ctx.view(dout),
                           {.x = ctx.output_like(dx, x),
                            .scale = shaped.parameter_gradient(dscale, scale, x.dtype()),
                            .bias = shaped.parameter_gradient(dbias, bias, x.dtype())});
}

// Tensors as [batch, group, channel within it, spatial...].
struct Grouping {
  int64_t groups;
  std::string format;

  View of(const View& view) const {
    const View image = channels_first(view, format);
    require(groups > 0 && image.shape[1] % groups == 0, "{} groups do not divide {} channels", groups, image.shape[1]);
    return image.split(1, groups);
  }

  Shaped shaped(const Context& ctx, In x) const {
    return {ctx, of(ctx.view(x)), compute::axes_from(2, x.dims().size() + 1), compute::axes_from(1, 3)};
  }

  void gradients(const Context& ctx, In x, Maybe scale, Maybe bias, In mean, const View& variance, In dout,
                 double epsilon, Out dx, Out dscale, Out dbias) const {
    const Shaped norm = shaped(ctx, x);
    const View means = norm.statistic(mean);
    compute::layer_norm_grad(ctx, norm.norm(scale, paddle::none, epsilon),
                             {.mean = means, .variance = variance.reshaped(means.shape)}, of(ctx.view(dout)),
                             {.x = dx != nullptr ? Output(of(*ctx.output_like(dx, x))) : std::nullopt,
                              .scale = norm.parameter_gradient(dscale, scale, x.dtype()),
                              .bias = norm.parameter_gradient(dbias, bias, x.dtype())});
  }
};

void group_norm(const Context& ctx, In x, Maybe scale, Maybe bias, double epsilon, int groups, Text format, Out out,
                Out mean, Out variance) {
  const Grouping grouping{groups, format};
  const Shaped shaped = grouping.shaped(ctx, x);
  compute::layer_norm(ctx, shaped.norm(scale, bias, epsilon), grouping.of(ctx.output(out, x.dtype())),
                      shaped.wanted_statistic(mean), shaped.wanted_statistic(variance));
}

void group_norm_grad(const Context& ctx, In x, Maybe scale, Maybe bias, In /*out*/, In mean, In variance, In dout,
                     double epsilon, int groups, Text format, Out dx, Out dscale, Out dbias) {
  Grouping{groups, format}.gradients(ctx, x, scale, bias, mean, ctx.view(variance), dout, epsilon, dx, dscale, dbias);
}

// Paddle keeps the inverse deviation here.
void instance_norm(const Context& ctx, In x, Maybe scale, Maybe bias, float epsilon, Out out, Out mean, Out inverse) {
  group_norm(ctx, x, scale, bias, epsilon, static_cast<int>(x.dims()[1]), "NCHW", out, mean, inverse);
  if (inverse == nullptr) return;
  compute::map(ctx, "variance, epsilon => 1 / sqrt(variance + epsilon)", {ctx.view(*inverse), epsilon},
               {ctx.view(*inverse)});
}

void instance_norm_grad(const Context& ctx, In x, Maybe scale, Maybe bias, In mean, In inverse, In dout,
                        float /*epsilon*/, Out dx, Out dscale, Out dbias) {
  const Temporary variance = ctx.temporary(dtype_of(inverse.dtype()), shape_of(inverse));
  compute::map(ctx, "inverse => 1 / square(inverse)", {ctx.view(inverse)}, {variance});
  Grouping{x.dims()[1], "NCHW"}.gradients(ctx, x, scale, bias, mean, variance, dout, 0, dx, dscale, dbias);
}

Shaped by_channel(const Context& ctx, In x, Text format) {
  require(x.dims().size() >= 2, "needs a batch and a channel axis, but got shape {}", shape_of(x));
  return {ctx, channels_first(ctx.view(x), format), ~compute::only_axis(1), compute::only_axis(1)};
}

void batch_norm(const Context& ctx, In x, In mean, In variance, Maybe scale, Maybe bias, bool is_test, float momentum,
                float epsilon, Text format, bool use_global_stats, bool trainable_statistics, Out out, Out mean_out,
                Out variance_out, Out saved_mean, Out saved_inverse_deviation, Out reserve) {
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
                     Text format, bool is_test, bool use_global_stats, bool trainable_statistics, Out dx, Out dscale,
                     Out dbias) {
  const Shaped shaped = by_channel(ctx, x, format);
  const compute::Norm norm = shaped.norm(scale, paddle::none, epsilon);
  const View dy = channels_first(ctx.view(dout), format);
  compute::NormGradients gradients{.x = ctx.output_like(dx, x),
                                   .scale = shaped.parameter_gradient(dscale, scale, x.dtype()),
                                   .bias = shaped.parameter_gradient(dbias, bias, x.dtype())};
  if (gradients.x) gradients.x = channels_first(*gradients.x, format);

  if (use_global_stats || (is_test && !trainable_statistics)) {
    require(mean.is_initialized() && variance.is_initialized(), "the running mean and variance are missing");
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
  registry.add<"group_norm", group_norm>(kFloats);
  registry.add<"group_norm_grad", group_norm_grad>(kFloats);
  registry.add<"instance_norm", instance_norm>(kFloats);
  registry.add<"instance_norm_grad", instance_norm_grad>(kFloats);
  registry.add<"batch_norm", batch_norm>(kFloats);
  registry.add<"batch_norm_grad", batch_norm_grad>(kFloats);
}

}  // namespace paddle_opencl::plugin
