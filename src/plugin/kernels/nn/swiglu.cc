// The activations in the feed-forward layers of language models.

#include "compute/map/gated.formula.h"
#include "compute/map/gated.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/quantization/quantized_output.h"

namespace paddle_opencl::plugin {
namespace {

using compute::gates_and_values;

void swiglu(const Context& ctx, In x, Maybe y, Out out) {
  const auto [gates, values] = gates_and_values(ctx.view(x), ctx.view(y));
  compute::map(ctx, "x, y => x * sigmoid(x) * y", {gates, values}, {ctx.output(out, x.dtype(), gates.shape)});
}

void swiglu_grad(const Context& ctx, In x, Maybe y, In dout, Out dx, Out dy) {
  const auto [gates, values] = gates_and_values(ctx.view(x), ctx.view(y));
  Output dgates = ctx.output_like(dx, x);
  Output dvalues = y ? ctx.output_like(dy, *y) : std::nullopt;
  if (dgates && !y) std::tie(dgates, dvalues) = gates_and_values(*dgates, std::nullopt);
  compute::map(ctx, "x, y, d => s = sigmoid(x); d * y * (s + weighted(x, s * (1 - s))), d * weighted(x, s)",
               {gates, values, ctx.view(dout)}, {dgates, dvalues});
}

// Of swiglu(x) * weight for each row. It also makes that result again.
void fused_swiglu_weighted_bwd(const Context& ctx, In x, In dout, In weights, Out dx, Out dweights, Out out) {
  const auto [gates, values] = gates_and_values(ctx.view(x));
  const auto [dgates, dvalues] = gates_and_values(*ctx.output_like(dx, x));
  const compute::AxisSet last = compute::only_axis(gates.rank() - 1);
  const Dims column = compute::reduced_shape(gates.shape, last);
  compute::reduce(
      ctx,
      formulas::weighted_swiglu_grad{
          .gate = gates, .value = values, .dy = ctx.view(dout), .weight = ctx.view(weights).reshaped(column)},
      last,
      {.dgate = dgates,
       .dvalue = dvalues,
       .y = ctx.output_like(out, dout),
       .dweight = ctx.output_like(dweights, weights)->reshaped(column)});
}

void fused_bias_act(const Context& ctx, In x, Maybe bias, Maybe scales, Maybe shift, Maybe smooth, Text method,
                    Text compute_dtype, float scale, int rounding, float high, float low, Out out) {
  const Dims row{shape_of(x).back()};
  const DataType dtype = compute_type(x, compute_dtype);
  QuantizedOutput{scale, rounding, high, low, shift.get_ptr(), smooth.get_ptr()}(ctx, dtype, out, [&](const View& y) {
    compute::activate(ctx, method, ctx.view(x), ctx.view_or(scales, row, 1), ctx.view_or(bias, row, 0), y);
  });
}

const KernelGroup kSwigluKernels([](Registry& registry) {
  registry.add<"swiglu", swiglu>(kFloats);
  registry.add<"swiglu_grad", swiglu_grad>(kFloats);
  registry.add<"fused_swiglu_weighted_bwd", fused_swiglu_weighted_bwd>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_bias_act", fused_bias_act>(kFloats | kTypes<DataType::INT32>, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
