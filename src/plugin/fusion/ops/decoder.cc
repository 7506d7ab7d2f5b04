// The operators of `paddle_opencl.llm`, which runs them eagerly, without gradients, on tensors that it has checked.
// They write into the cache and the residual.

#include "compute/copy/cast.h"
#include "compute/decoder/projection.h"
#include "compute/decoder/self_attention.h"
#include "plugin/fusion/ops/fused.h"

namespace paddle_opencl::plugin {
namespace {

using MaybeTensor = const paddle::optional<Tensor>&;
using MaybeTensors = const paddle::optional<std::vector<Tensor>>&;

// As many as in a block of Panels.
constexpr int64_t kWeightsPerScale = 32;

View fresh_output(const Context& ctx, Tensor& tensor, DType dtype, const Dims& shape) {
  tensor = Tensor(std::make_shared<DenseTensor>());
  return ctx.output(&dense(tensor), paddle_type(dtype), shape);
}

// Weights [columns, depth] in the form that this device multiplies fastest, and their scales, which may be empty.
std::vector<Tensor> decoder_pack(const Tensor& weights, int bits, bool gated) {
  std::vector<Tensor> made(2);
  run_custom_op<"opencl_decoder_pack">(weights.place(), false, [&](const Context& ctx) {
    const View from = ctx.view(dense(weights));
    const auto panels = compute::panels_shape(ctx.capabilities(), from.shape, bits);
    const int64_t groups = panels || bits > 8 ? 0 : compute::ceil_div(from.shape[1], kWeightsPerScale);
    const View scales = fresh_output(ctx, made[1], DType::kBFloat16, {groups, from.shape[0]});
    if (panels) {
      compute::pack_panels(ctx, from, gated, {fresh_output(ctx, made[0], DType::kInt32, *panels)});
    } else if (bits > 8) {
      compute::cast(ctx, from, fresh_output(ctx, made[0], bits == 32 ? DType::kFloat32 : DType::kBFloat16, from.shape));
    } else {
      const View values = fresh_output(ctx, made[0], DType::kInt8, {from.shape[0] * bits / 8, from.shape[1]});
      compute::quantize(ctx, from.swapped(0, 1), {values, scales, bits, kWeightsPerScale});
    }
  });
  return made;
}

compute::Linear linear_of(const View& weights, const Output& scales, const Output& bias, bool transposed) {
  if (weights.rank() == 4) return {compute::Panels{weights}, bias};
  if (!scales) return {transposed ? weights.swapped(0, 1) : weights, bias};
  const int bits = scales->shape[1] == weights.shape[0] ? 8 : 4;
  return {compute::Quantized{weights, *scales, bits, kWeightsPerScale}, bias};
}

// The result is float32, unless it is gated.
std::vector<Tensor> decoder_project(const Tensor& x, Tensors weights, MaybeTensors scales, MaybeTensors biases,
                                    MaybeTensor gains, MaybeTensor residual, bool transposed, float epsilon,
                                    bool gated) {
  Tensor result = residual ? *residual : Tensor();
  run_custom_op<"opencl_decoder_project">(x.place(), residual.is_initialized(), [&](const Context& ctx) {
    const auto view = [&](const Tensor& tensor) { return ctx.view(dense(tensor)); };
    std::vector<compute::Linear> layers;
    int64_t columns = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      const auto own = [&](MaybeTensors each) { return each ? Output(view(each->at(i))) : std::nullopt; };
      columns += layers.emplace_back(linear_of(view(weights[i]), own(scales), own(biases), transposed)).columns();
    }
    const compute::Projection form{.x = view(x),
                                   .gains = gains ? Output(view(*gains)) : std::nullopt,
                                   .epsilon = epsilon,
                                   .gated = gated,
                                   .adds = residual.is_initialized()};
    const DType dtype = gated ? layers.at(0).input_type() : DType::kFloat32;
    const Dims shape{form.x.shape[0], gated ? columns / 2 : columns};
    compute::project(ctx, form, layers, residual ? view(*residual) : fresh_output(ctx, result, dtype, shape));
  });
  return {result};
}

// `pool` is [keys and values, pages, heads, positions, features]. The result has its dtype, or is `wide`.
std::vector<Tensor> decoder_attend(const Tensor& qkv, const Tensor& pool, const Tensor& pages, const Tensor& sequences,
                                   const Tensor& spans, const Tensor& rotary, bool neighbours, bool grouped,
                                   int singles, int longest, bool wide) {
  Tensor result;
  run_custom_op<"opencl_decoder_attend">(qkv.place(), true, [&](const Context& ctx) {
    const auto view = [&](const Tensor& tensor) { return ctx.view(dense(tensor)); };
    const View both = view(pool), all = view(qkv);
    const int64_t tokens = all.shape[0], size = both.shape[4], heads = all.shape[1] / size - 2 * both.shape[2];
    compute::attend_to_self(
        ctx,
        {.cache = {.keys = both.at(0, 0), .values = both.at(0, 1), .table = view(pages)},
         .qkv = all.split(1, all.shape[1] / size),
         .sequences = view(sequences),
         .spans = view(spans),
         .rotary = view(rotary),
         .neighbours = neighbours,
         .grouped = grouped,
         .singles = singles,
         .longest = longest},
        fresh_output(ctx, result, wide ? DType::kFloat32 : both.dtype, {tokens, heads * size}).split(1, heads));
  });
  return {result};
}

}  // namespace
}  // namespace paddle_opencl::plugin

// NOLINTBEGIN: Paddle's macros
PD_BUILD_OP(opencl_decoder_pack)
    .Inputs({"weights"})
    .Outputs({"packed", "scales"})
    .Attrs({"bits: int", "gated: bool"})
    .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::decoder_pack));

PD_BUILD_OP(opencl_decoder_project)
    .Inputs({"x", paddle::Vec("weights"), paddle::Optional(paddle::Vec("scales")),
             paddle::Optional(paddle::Vec("biases")), paddle::Optional("gains"), paddle::Optional("residual")})
    .Outputs({"out"})
    .Attrs({"transposed: bool", "epsilon: float", "gated: bool"})
    .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::decoder_project));

PD_BUILD_OP(opencl_decoder_attend)
    .Inputs({"qkv", "pool", "pages", "sequences", "spans", "rotary"})
    .Outputs({"out"})
    .Attrs({"neighbours: bool", "grouped: bool", "singles: int", "longest: int", "wide: bool"})
    .SetKernelFn(PD_KERNEL(paddle_opencl::plugin::decoder_attend));
// NOLINTEND
