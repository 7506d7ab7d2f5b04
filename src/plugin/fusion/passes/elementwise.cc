#include "plugin/fusion/passes/elementwise.h"

#include "compute/formula/tree.h"
#include "compute/map/elementwise.h"

namespace paddle_opencl::plugin {
namespace {

// As a step with its probability and the factor for what stays. In testing it only scales.
std::optional<Elementwise> as_dropout(const Graph& graph, Op op) {
  if (op->operand_source(1) || !graph.is_constant(op->operand_source(2)) || number_of(op, "fix_seed") != 0 ||
      !op->result(1).use_empty() || !graph.is_stable(op->operand_source(0)))
    return std::nullopt;
  const double p = graph.constant(op->operand_source(2)).values[0];
  if (p < 0 || p >= 1) return std::nullopt;
  const bool upscales = text_of(op, "mode") == "upscale_in_train";
  if (number_of(op, "is_test") != 0) return Elementwise{.formula = "scale", .numbers = {upscales ? 1 : 1 - p, -0.0}};
  return Elementwise{.formula = "dropout", .numbers = {p, upscales ? 1 / (1 - p) : 1}};
}

std::optional<Elementwise> as_rounding(const Graph& graph, Op cast) {
  const Value from = cast->operand_source(0), to = cast->result(0);
  if (!is_float(from) || !is_float(to) || is_float32(from) == is_float32(to) || !graph.is_stable(from) ||
      !graph.is_stable(to) || stops_gradient(cast))
    return std::nullopt;
  const bool is_half = paddle_dtype(is_float32(from) ? to : from) == phi::DataType::FLOAT16;
  return Elementwise{.formula = is_half ? "round_to_float16" : "round_to_bfloat16"};
}

}  // namespace

std::optional<Elementwise> as_elementwise(const Graph& graph, Op op) {
  if (graph.is_for_training() && name_of(op) == "cast") return as_rounding(graph, op);
  const compute::ElementwiseOp* row = compute::find_elementwise(name_of(op));
  const bool drops = graph.is_for_training() && name_of(op) == "dropout";
  const bool rounds = !graph.is_for_training() && name_of(op) == "round" && number_of(op, "decimals") == 0;
  if (row == nullptr || !(row->fuses || drops || rounds) || !is_float(op->result(0)) ||
      !graph.is_stable(op->result(0)) || (graph.is_for_training() && stops_gradient(op)))
    return std::nullopt;
  if (drops) return as_dropout(graph, op);
  Elementwise found{.formula = name_of(op), .tensors = row->tensors()};
  for (int i = 0; std::cmp_less(i, op->num_operands()); ++i) {
    const Value operand = op->operand_source(i);
    if (i < found.tensors) {
      if (!is_float(operand) || dtype_of(operand) != dtype_of(op->result(0)) || !graph.is_stable(operand))
        return std::nullopt;
    } else if (graph.is_constant(operand)) {
      found.numbers.push_back(graph.constant(operand).values[0]);
    } else {
      return std::nullopt;
    }
  }
  // Paddle passes some attributes as operands, and those come first.
  for (const compute::Variable& each : row->formula().tree().parameters().subspan(op->num_operands()))
    found.numbers.push_back(number_of(op, std::string(each.name)));
  if (std::ranges::any_of(found.numbers, [](double number) { return std::isnan(number); })) return std::nullopt;
  if (found.formula == "clip" && found.numbers.at(0) > found.numbers.at(1)) return std::nullopt;  // its kernel refuses
  if (found.formula == "scale" && number_of(op, "bias_after_scale") == 0) found.formula = "scale_after_bias";
  if (found.formula == "gelu" && number_of(op, "approximate") != 0) found.formula = "gelu_tanh";
  return found;
}

}  // namespace paddle_opencl::plugin
