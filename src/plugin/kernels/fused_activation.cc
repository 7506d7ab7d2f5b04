// The activations in the feed-forward layers of language models.

#include <map>

#include "compute/formula/composer.h"
#include "compute/map/formulas.h"
#include "plugin/kernels/group.h"
#include "plugin/kernels/quantized_output.h"

namespace paddle_opencl::plugin {
namespace {

// Without a second tensor, x has the gates and then the values along its last axis.
std::pair<View, View> gates_and_values(const View& x, const Output& y) {
  if (y) return {x, *y};
  const int last = x.rank() - 1;
  require(x.shape[last] % 2 == 0, "the last axis of shape {} cannot be halved", x.shape);
  return {x.split(last, 2).at(last, 0), x.split(last, 2).at(last, 1)};
}

void swiglu(const Context& ctx, In x, Maybe y, Out out) {
  const auto [gates, values] = gates_and_values(ctx.view(x), y ? Output(ctx.view(*y)) : std::nullopt);
  compute::map(ctx, "x, y => x * sigmoid(x) * y", {gates, values}, {ctx.output(out, x.dtype(), gates.shape)});
}

void swiglu_grad(const Context& ctx, In x, Maybe y, In dout, Out dx, Out dy) {
  const auto [gates, values] = gates_and_values(ctx.view(x), y ? Output(ctx.view(*y)) : std::nullopt);
  Output dgates = ctx.output_like(dx, x);
  Output dvalues = y ? ctx.output_like(dy, *y) : std::nullopt;
  if (dgates && !y) std::tie(dgates, dvalues) = gates_and_values(*dgates, std::nullopt);
  compute::map(ctx, "x, y, d => s = sigmoid(x); d * y * s * (1 + x * (1 - s)), d * x * s",
               {gates, values, ctx.view(dout)}, {dgates, dvalues});
}

// The formula of gates, their scales and their biases, and of the same three for the values.
compute::Formula bias_activation(compute::Formula activation, bool gated) {
  compute::Composer composer;
  const auto three = [&] { return std::vector{composer.input(), composer.input(), composer.input()}; };
  const std::vector<compute::Expr> gates = three();
  const std::vector<compute::Expr> values = gated ? three() : std::vector<compute::Expr>{};
  const compute::Formula biased = "x, k, b => x * k + b";
  const compute::Expr gate = composer.apply(activation, {composer.apply(biased, gates)});
  return composer.finish({gated ? composer.apply("x, y => x * y", {gate, composer.apply(biased, values)}) : gate});
}

void fused_bias_act(const Context& ctx, In x, Maybe bias, Maybe scales, Maybe shift, Maybe smooth, Text method,
                    Text compute_dtype, float scale, int rounding, float high, float low, Out out) {
  using compute::formulas_of;
  static const std::map<std::string, compute::Formula> formulas{
      {"relu", bias_activation(formulas_of("relu").real, false)},
      {"gelu", bias_activation(formulas_of("gelu").real, false)},
      {"silu", bias_activation(formulas_of("silu").real, false)},
      {"swish", bias_activation(formulas_of("silu").real, false)},
      {"geglu", bias_activation(formulas_of("gelu").real, true)},
      {"swiglu", bias_activation(formulas_of("silu").real, true)}};
  require(formulas.contains(method), "there is no act_method '{}'", method);
  const int parts = method.ends_with("glu") ? 2 : 1;
  const Dims row{shape_of(x).back()};
  compute::Operands inputs;
  for (int part = 0; part < parts; ++part) {
    for (Operand each : compute::Operands{ctx.view(x), ctx.view_or(scales, row, 1), ctx.view_or(bias, row, 0)}) {
      if (parts == 2 && each.is_tensor()) {
        const auto [gates, values] = gates_and_values(each.view, std::nullopt);
        each = part == 0 ? gates : values;
      }
      inputs.push_back(each);
    }
  }
  const DataType dtype = compute_type(x, compute_dtype);
  QuantizedOutput{scale, rounding, high, low, shift.get_ptr(), smooth.get_ptr()}(
      ctx, dtype, out, [&](const View& y) { compute::map(ctx, formulas.at(method), inputs, {y}, math_type(y.dtype)); });
}

void add_kernels(Registry& registry) {
  registry.add<"swiglu", swiglu>(kFloats);
  registry.add<"swiglu_grad", swiglu_grad>(kFloats);
  registry.add<"fused_bias_act", fused_bias_act>(kFloats | kTypes<DataType::INT32>, {.mixed_dtypes = true});
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
