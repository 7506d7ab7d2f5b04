#include "compute/map/map.h"
#include "plugin/kernels/group.h"
#include "plugin/kernels/images.h"
#include "plugin/kernels/norm_tensors.h"

namespace paddle_opencl::plugin {
namespace {

void layer_norm(const Context& ctx, In x, Maybe scale, Maybe bias, float epsilon, int first_axis, Out out, Out mean,
                Out variance) {
  const NormTensors shaped = by_layer(ctx, x, first_axis);
  compute::layer_norm(ctx, shaped.norm(scale, bias, epsilon), ctx.output(out, x.dtype()), shaped.wanted_statistic(mean),
                      shaped.wanted_statistic(variance));
}

void layer_norm_grad(const Context& ctx, In x, Maybe scale, Maybe bias, In mean, In variance, In dout, float epsilon,
                     int first_axis, Out dx, Out dscale, Out dbias) {
  const NormTensors shaped = by_layer(ctx, x, first_axis);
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

  NormTensors shaped(const Context& ctx, In x) const {
    return {ctx, of(ctx.view(x)), compute::axes_from(2, x.dims().size() + 1), compute::axes_from(1, 3)};
  }

  void gradients(const Context& ctx, In x, Maybe scale, Maybe bias, In mean, const View& variance, In dout,
                 double epsilon, Out dx, Out dscale, Out dbias) const {
    const NormTensors norm = shaped(ctx, x);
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
  const NormTensors shaped = grouping.shaped(ctx, x);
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

void add_kernels(Registry& registry) {
  registry.add<"layer_norm", layer_norm>(kFloats);
  registry.add<"layer_norm_grad", layer_norm_grad>(kFloats);
  registry.add<"group_norm", group_norm>(kFloats);
  registry.add<"group_norm_grad", group_norm_grad>(kFloats);
  registry.add<"instance_norm", instance_norm>(kFloats);
  registry.add<"instance_norm_grad", instance_norm_grad>(kFloats);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
