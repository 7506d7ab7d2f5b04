#include "compute/copy/cast.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/nn/images.h"
#include "plugin/kernels/nn/norm_tensors.h"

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
  const Temporary variance =
      compute::mapped(ctx, "inverse => 1 / square(inverse)", {ctx.view(inverse)}, dtype_of(inverse.dtype()));
  Grouping{x.dims()[1], "NCHW"}.gradients(ctx, x, scale, bias, mean, variance, dout, 0, dx, dscale, dbias);
}

void instance_norm_double_grad(const Context& ctx, In x, Maybe scale, In mean, In inverse, In dout, Maybe ddx,
                               Maybe ddscale, Maybe ddbias, float epsilon, Out dx, Out dscale, Out ddout) {
  const NormTensors shaped(ctx, ctx.view(x), compute::axes_from(2, x.dims().size()), compute::only_axis(1));
  compute::norm_double_grad(
      ctx, shaped.norm(scale, paddle::none, epsilon), {shaped.statistic(mean), shaped.statistic(inverse)},
      {.dy = ctx.view(dout),
       .ddx = ctx.view_or(ddx, shape_of(x), 0),
       .ddscale = shaped.parameter(ddscale, 0),
       .ddbias = shaped.parameter(ddbias, 0)},
      ctx.output_like(dx, x), shaped.parameter_gradient(dscale, scale, x.dtype()), ctx.output_like(ddout, x));
}

// The largest singular value of a weight, as a matrix with the axis first, and its vectors, by power iteration.
struct Spectral {
  Temporary matrix, u, v, value;

  Spectral(const Context& ctx, In weight, In given_u, In given_v, int axis, int iterations, float epsilon) {
    const DType math = math_type(dtype_of(weight.dtype()));
    const auto widened = [&](const View& view, const Dims& shape) {
      const Temporary copy = ctx.temporary(math, view.shape);
      compute::cast(ctx, view, copy);
      return Temporary{copy.reshaped(shape), copy.owner};
    };
    matrix = widened(ctx.view(weight).moved(axis, 0), {given_u.numel(), given_v.numel()});
    u = widened(ctx.view(given_u), {given_u.numel(), 1});
    v = widened(ctx.view(given_v), {given_v.numel(), 1});
    const auto advance = [&](const View& by, const View& from, const View& to) {
      compute::matmul(ctx, by, from, to);
      compute::reduce(ctx, "x, epsilon => total = SUM(x * x); x / (sqrt(total) + epsilon)", {to, epsilon},
                      compute::only_axis(0), {.per_element = {to}});
    };
    for (int i = 0; i < iterations; ++i) {
      advance(matrix.swapped(0, 1), u, v);
      advance(matrix, v, u);
    }
    value = ctx.temporary(math, {});
    compute::sum_to(ctx, "w, u, v => u * w * v", {matrix, u, v.flat()}, value);
  }
};

void spectral_norm(const Context& ctx, In weight, In u, In v, int axis, int iterations, float epsilon, Out out) {
  const Spectral found(ctx, weight, u, v, axis, iterations, epsilon);
  compute::map(ctx, "w, value => w / value", {ctx.view(weight), found.value}, {ctx.output_like(out, weight)});
}

// The vectors count as constants.
void spectral_norm_grad(const Context& ctx, In weight, In u, In v, In dout, int axis, int iterations, float epsilon,
                        Out dweight) {
  const Spectral found(ctx, weight, u, v, axis, iterations, epsilon);
  const View gradient = ctx.view(dout).moved(axis, 0);
  const Dims row(gradient.shape.begin() + 1, gradient.shape.end());
  compute::reduce(ctx, "w, d, u, v, value => shared = SUM(w * d); (d - shared / value * u * v) / value",
                  {found.matrix.reshaped(gradient.shape), gradient,
                   found.u.reshaped(compute::reduced_shape(gradient.shape, ~compute::only_axis(0))),
                   found.v.reshaped(row), found.value},
                  compute::axes_from(0, gradient.rank()),
                  {.per_element = {ctx.output_like(dweight, weight)->moved(axis, 0)}});
}

const KernelGroup kLayerNormKernels([](Registry& registry) {
  registry.add<"layer_norm", layer_norm>(kFloats);
  registry.add<"layer_norm_grad", layer_norm_grad>(kFloats);
  registry.add<"group_norm", group_norm>(kFloats);
  registry.add<"group_norm_grad", group_norm_grad>(kFloats);
  registry.add<"instance_norm", instance_norm>(kFloats);
  registry.add<"instance_norm_grad", instance_norm_grad>(kFloats);
  registry.add<"instance_norm_double_grad", instance_norm_double_grad>(kFloats);
  registry.add<"spectral_norm", spectral_norm>(kFloats);
  registry.add<"spectral_norm_grad", spectral_norm_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
