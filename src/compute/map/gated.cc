#include "compute/map/gated.h"

#include <map>

#include "compute/formula/composer.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

// The formula of gates, their scales and their biases, and of the same three for the values.
Formula bias_activation(Formula activation, bool gated) {
  Composer composer;
  const auto three = [&] { return std::vector{composer.input(), composer.input(), composer.input()}; };
  const std::vector<Expr> gates = three();
  const std::vector<Expr> values = gated ? three() : std::vector<Expr>{};
  const Formula biased = "x, k, b => x * k + b";
  const Expr gate = composer.apply(activation, {composer.apply(biased, gates)});
  return composer.finish({gated ? composer.apply("x, y => x * y", {gate, composer.apply(biased, values)}) : gate});
}

}  // namespace

std::pair<View, View> gates_and_values(const View& x, const Output& y) {
  if (y) return {x, *y};
  const int last = x.rank() - 1;
  require(x.shape[last] % 2 == 0, "the last axis of shape {} cannot be halved", x.shape);
  return {x.split(last, 2).at(last, 0), x.split(last, 2).at(last, 1)};
}

void activate(const Target& target, std::string_view name, const View& x, const Operand& scales, const Operand& bias,
              const View& y) {
  static const std::map<std::string_view, Formula> formulas{
      {"identity", bias_activation("x => x", false)},
      {"relu", bias_activation(elementwise("relu").formula(), false)},
      {"gelu", bias_activation(elementwise("gelu").formula(), false)},
      {"gelu_tanh", bias_activation(elementwise("gelu_tanh").formula(), false)},
      {"silu", bias_activation(elementwise("silu").formula(), false)},
      {"swish", bias_activation(elementwise("silu").formula(), false)},
      {"geglu", bias_activation(elementwise("gelu").formula(), true)},
      {"swiglu", bias_activation(elementwise("silu").formula(), true)}};
  require(formulas.contains(name), "there is no act_method '{}'", name);
  const int parts = name.ends_with("glu") ? 2 : 1;
  Operands inputs;
  for (int part = 0; part < parts; ++part) {
    for (Operand each : Operands{x, scales, bias}) {
      if (parts == 2 && each.is_tensor()) {
        const auto [gates, values] = gates_and_values(each.view);
        each = part == 0 ? gates : values;
      }
      inputs.push_back(each);
    }
  }
  map(target, formulas.at(name), inputs, {y}, math_type(y.dtype));
}

}  // namespace paddle_opencl::compute
