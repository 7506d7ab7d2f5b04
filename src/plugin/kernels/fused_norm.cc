// The norms of language models: RMS norm, and norms fused with a residual before and quantisation after.

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "plugin/kernels/group.h"
#include "plugin/kernels/norm_tensors.h"
#include "plugin/kernels/quantized_output.h"

namespace paddle_opencl::plugin {
namespace {

int first_of_last(In x, size_t axes) { return x.dims().size() - static_cast<int>(axes); }

void rms_norm(const Context& ctx, In x, Maybe scale, Longs shape, double epsilon, Out out, Out inverse) {
  const NormTensors shaped = by_layer(ctx, x, first_of_last(x, shape.size()));
  compute::rms_norm(ctx, shaped.norm(scale, paddle::none, epsilon), ctx.output(out, x.dtype()),
                    shaped.wanted_statistic(inverse));
}

void rms_norm_grad(const Context& ctx, In x, Maybe scale, In inverse, In dout, Longs shape, double epsilon, Out dx,
                   Out dscale) {
  const NormTensors shaped = by_layer(ctx, x, first_of_last(x, shape.size()));
  compute::rms_norm_grad(ctx, shaped.norm(scale, paddle::none, epsilon), shaped.statistic(inverse), ctx.view(dout),
                         {.x = ctx.output_like(dx, x), .scale = shaped.parameter_gradient(dscale, scale, x.dtype())});
}

// The result has the dtype of the scale.
void fused_rms_norm_ext(const Context& ctx, In x, In scale, float epsilon, Out out, Out inverse) {
  const NormTensors shaped = by_layer(ctx, x, -1);
  compute::rms_norm(ctx, shaped.norm(scale, paddle::none, epsilon), ctx.output(out, scale.dtype()),
                    shaped.wanted_statistic(inverse));
}

void fused_rms_norm_ext_grad(const Context& ctx, In x, In scale, In inverse, In dout, float epsilon, Out dx,
                             Out dscale) {
  rms_norm_grad(ctx, x, scale, inverse, dout, {scale.numel()}, epsilon, dx, dscale);
}

// x + bias + alpha * residual, not yet rounded. `out` gets it too.
Temporary summed(const Context& ctx, In x, Maybe bias, Maybe residual, double alpha, int first_axis, Out out) {
  const View from = ctx.view(x);
  if (!bias && !residual) return {from, nullptr};
  const Dims row(from.shape.begin() + normalize_axis(first_axis, from.rank()), from.shape.end());
  Temporary sum = ctx.temporary(math_type(from.dtype), from.shape);
  compute::map(ctx, "x, bias, residual, alpha => sum = x + bias + alpha * residual; sum, sum",
               {from, ctx.view_or(bias, row, 0), ctx.view_or(residual, from.shape, 0), alpha},
               {sum, residual ? ctx.output_like(out, x) : std::nullopt});
  return sum;
}

void fused_rms_norm_quant(const Context& ctx, In x, Maybe bias, Maybe residual, In scale, Maybe shift, float epsilon,
                          int first_axis, float quant_scale, int rounding, float high, float low, Out out,
                          Out residual_out, Out inverse) {
  const NormTensors shaped = by_layer(ctx, x, first_axis);
  const Temporary sum = summed(ctx, x, bias, residual, 1, first_axis, residual_out);
  compute::Norm norm = shaped.norm(scale, shift, epsilon);
  norm.x = sum;
  QuantizedOutput{quant_scale, rounding, high, low}(
      ctx, x.dtype(), out, [&](const View& y) { compute::rms_norm(ctx, norm, y, shaped.wanted_statistic(inverse)); });
}

void fused_rms_norm_quant_grad(const Context& ctx, In x, Maybe bias, Maybe residual, In scale, Maybe shift, In inverse,
                               In dout, float epsilon, int first_axis, float quant_scale, Out dx, Out dscale,
                               Out dshift) {
  require(quant_scale <= 0, "a quantised result has no gradient");
  const NormTensors shaped = by_layer(ctx, x, first_axis);
  const Temporary sum = summed(ctx, x, bias, residual, 1, first_axis, nullptr);
  compute::Norm norm = shaped.norm(scale, paddle::none, epsilon);
  norm.x = sum;
  compute::rms_norm_grad(ctx, norm, shaped.statistic(inverse), ctx.view(dout),
                         {.x = ctx.output_like(dx, x),
                          .scale = shaped.parameter_gradient(dscale, scale, x.dtype()),
                          .bias = shaped.parameter_gradient(shift ? dshift : nullptr, shift, x.dtype())});
}

// Without a scale and a shift, it only adds.
void fused_bias_residual_layernorm(const Context& ctx, In x, Maybe bias, Maybe residual, Maybe scale, Maybe shift,
                                   float epsilon, float alpha, int first_axis, float quant_scale, int rounding,
                                   float high, float low, Out out, Out residual_out, Out mean, Out variance) {
  const NormTensors shaped = by_layer(ctx, x, first_axis);
  const Temporary sum = summed(ctx, x, bias, residual, alpha, first_axis, residual_out);
  compute::Norm norm = shaped.norm(scale, shift, epsilon);
  norm.x = sum;
  QuantizedOutput{quant_scale, rounding, high, low}(ctx, x.dtype(), out, [&](const View& y) {
    if (residual && !scale && !shift) {
      compute::cast(ctx, sum, y);
    } else {
      compute::layer_norm(ctx, norm, y, shaped.wanted_statistic(mean), shaped.wanted_statistic(variance));
    }
  });
}

void add_kernels(Registry& registry) {
  registry.add<"rms_norm", rms_norm>(kFloats);
  registry.add<"rms_norm_grad", rms_norm_grad>(kFloats);
  registry.add<"fused_rms_norm_ext", fused_rms_norm_ext>(kFloats);
  registry.add<"fused_rms_norm_ext_grad", fused_rms_norm_ext_grad>(kFloats);
  registry.add<"fused_rms_norm_quant", fused_rms_norm_quant>(kFloats);
  registry.add<"fused_rms_norm_quant_grad", fused_rms_norm_quant_grad>(kFloats);
  registry.add<"fused_bias_residual_layernorm", fused_bias_residual_layernorm>(kFloats);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
