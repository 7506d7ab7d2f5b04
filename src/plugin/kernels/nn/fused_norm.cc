// The norms of language models: RMS norm, and norms fused with a residual before and quantisation after.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/nn/norm_tensors.h"
#include "plugin/kernels/quantization/quantized_output.h"
#include "plugin/kernels/random/generator.h"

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

Dims row_of(In x, int first_axis) {
  const Dims shape = shape_of(x);
  return {shape.begin() + normalize_axis(first_axis, shape.size()), shape.end()};
}

// x + bias + alpha * residual, not yet rounded. `out` gets it too.
Temporary summed(const Context& ctx, In x, Maybe bias, Maybe residual, double alpha, int first_axis, Out out) {
  const View from = ctx.view(x);
  if (!bias && !residual) return {from, nullptr};
  Temporary sum = ctx.temporary(math_type(from.dtype), from.shape);
  compute::map(ctx, "x, bias, residual, alpha => sum = x + bias + alpha * residual; sum, sum",
               {from, ctx.view_or(bias, row_of(x, first_axis), 0), ctx.view_or(residual, from.shape, 0), alpha},
               {sum, residual ? ctx.output_like(out, x) : std::nullopt});
  return sum;
}

void fused_rms_norm_quant(const Context& ctx, In x, Maybe bias, Maybe residual, In scale, Maybe shift, float epsilon,
                          int first_axis, float quant_scale, int rounding, float high, float low, Out out,
                          Out residual_out, Out inverse) {
  const NormTensors shaped = by_layer(ctx, x, first_axis);
  const compute::Norm norm = shaped.norm(scale, shift, epsilon);
  QuantizedOutput{quant_scale, rounding, high, low}(ctx, x.dtype(), out, [&](const View& y) {
    if (!bias && !residual) return compute::rms_norm(ctx, norm, y, shaped.wanted_statistic(inverse));
    compute::residual_rms_norm(
        ctx, norm, ctx.view_or(bias, row_of(x, first_axis), 0), ctx.view_or(residual, norm.x.shape, 0), y,
        residual ? ctx.output_like(residual_out, x) : std::nullopt, shaped.wanted_statistic(inverse));
  });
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

// This layer norm keeps the inverse deviation, and its result has the dtype of the scale.
void fast_ln(const Context& ctx, In x, In scale, In bias, float epsilon, Out out, Out mean, Out inverse) {
  const NormTensors shaped = by_layer(ctx, x, -1);
  const View spread = shaped.new_statistic(inverse, wide_type(x.dtype()));
  compute::layer_norm(ctx, shaped.norm(scale, bias, epsilon), ctx.output(out, scale.dtype()),
                      shaped.wanted_statistic(mean), spread);
  compute::map(ctx, "variance, epsilon => 1 / sqrt(variance + epsilon)", {spread, epsilon}, {spread});
}

void fast_ln_grad(const Context& ctx, In x, In scale, In mean, In inverse, In dout, float /*epsilon*/, Out dx,
                  Out dscale, Out dbias) {
  const NormTensors shaped = by_layer(ctx, x, -1);
  const Temporary variance = compute::cloned(ctx, shaped.statistic(inverse));
  compute::map(ctx, "inverse => 1 / square(inverse)", {variance}, {variance});
  compute::layer_norm_grad(ctx, shaped.norm(scale, paddle::none, 0), {shaped.statistic(mean), variance}, ctx.view(dout),
                           {.x = ctx.output_like(dx, x),
                            .scale = shaped.parameter_gradient(dscale, scale, x.dtype()),
                            .bias = shaped.parameter_gradient(dbias, scale, x.dtype())});
}

// The norm of residual + dropout(x + bias).
void dropped_layer_norm(const Context& ctx, In x, In residual, Maybe bias, Maybe scale, Maybe shift, float rate,
                        bool is_test, bool fix_seed, int seed, Text mode, float epsilon, Out out, Out sum_out, Out mask,
                        Out mean, Out variance) {
  const Temporary biased = summed(ctx, x, bias, paddle::none, 1, -1, nullptr);
  const Temporary dropped = ctx.temporary(math_type(biased.dtype), biased.shape);
  compute::dropout(ctx, dropout_state(ctx, paddle::none, fix_seed || is_test, seed), is_test ? 0 : rate,
                   dropout_scale(rate, is_test, mode), biased, dropped,
                   mask != nullptr ? Output(ctx.output(mask, DataType::UINT8, biased.shape)) : std::nullopt);
  compute::map(ctx, "x, residual => x + residual, x + residual", {dropped, ctx.view(residual)},
               {dropped, ctx.output_like(sum_out, x)});
  const NormTensors shaped(ctx, dropped, compute::only_axis(dropped.rank() - 1),
                           compute::only_axis(dropped.rank() - 1));
  compute::layer_norm(ctx, shaped.norm(scale, shift, epsilon), *ctx.output_like(out, x), shaped.wanted_statistic(mean),
                      shaped.wanted_statistic(variance));
}

void dropped_layer_norm_grad(const Context& ctx, In /*x*/, In /*residual*/, Maybe bias, Maybe scale, Maybe shift,
                             In mean, In variance, In sum, In mask, In dout, float rate, bool is_test,
                             bool /*fix_seed*/, int /*seed*/, Text mode, float epsilon, Out dx, Out dresidual,
                             Out dbias, Out dscale, Out dshift) {
  const NormTensors shaped = by_layer(ctx, sum, -1);
  const Temporary dsum = ctx.temporary(math_type(dtype_of(sum.dtype())), shape_of(sum));
  compute::layer_norm_grad(ctx, shaped.norm(scale, paddle::none, epsilon),
                           {shaped.statistic(mean), shaped.statistic(variance)}, ctx.view(dout),
                           {.x = dsum,
                            .scale = shaped.parameter_gradient(scale ? dscale : nullptr, scale, sum.dtype()),
                            .bias = shaped.parameter_gradient(shift ? dshift : nullptr, shift, sum.dtype())});
  compute::map(ctx, "d, kept, scale => through = where(kept != 0, d * scale, 0); through, through, d",
               {dsum, is_test ? Operand(1) : Operand(ctx.view(mask)), dropout_scale(rate, is_test, mode)},
               {dsum, ctx.output_like(dx, sum), ctx.output_like(dresidual, sum)});
  if (bias && dbias != nullptr) compute::sum_to(ctx, dsum, ctx.output_like(dbias, *bias)->flat());
}

const KernelGroup kFusedNormKernels([](Registry& registry) {
  registry.add<"rms_norm", rms_norm>(kFloats);
  registry.add<"rms_norm_grad", rms_norm_grad>(kFloats);
  registry.add<"fused_rms_norm_ext", fused_rms_norm_ext>(kFloats);
  registry.add<"fused_rms_norm_ext_grad", fused_rms_norm_ext_grad>(kFloats);
  registry.add<"fused_rms_norm_quant", fused_rms_norm_quant>(kFloats);
  registry.add<"fused_rms_norm_quant_grad", fused_rms_norm_quant_grad>(kFloats);
  registry.add<"fused_bias_residual_layernorm", fused_bias_residual_layernorm>(kFloats);
  registry.add<"fast_rms_norm", fused_rms_norm_ext>(kFloats);
  registry.add<"fast_rms_norm_grad", fused_rms_norm_ext_grad>(kFloats);
  registry.add<"fast_ln", fast_ln>(kFloats);
  registry.add<"fast_ln_grad", fast_ln_grad>(kFloats);
  registry.add<"fused_bias_dropout_residual_layer_norm", dropped_layer_norm>(kFloats);
  registry.add<"fused_bias_dropout_residual_layer_norm_grad", dropped_layer_norm_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
