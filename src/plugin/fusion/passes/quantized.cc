#include "plugin/fusion/passes/quantized.h"

#include "paddle/pir/include/core/builtin_op.h"

namespace paddle_opencl::plugin {
namespace {

enum Input : uint8_t { kX, kScale, kZeroPoint, kAccumulator };

// Levels and zero points may be stored as integers, whatever dtype the program declares.
bool is_stored(const Graph& graph, Value value) {
  if (!value || value.defining_op() == nullptr) return false;
  return graph.is_constant(value) || (value.defining_op()->isa<pir::ParameterOp>() && graph.is_stable(value));
}

void fold(Graph& graph, Op op) {
  if (!is_float(op->operand_source(kScale))) return;
  for (const Input input : {kX, kScale, kZeroPoint}) {
    if (!is_stored(graph, op->operand_source(input))) return;
  }
  HostTensor weight = graph.constant(op->operand_source(kX));
  const auto scales = graph.constant(op->operand_source(kScale)).values;
  const auto zeros = graph.constant(op->operand_source(kZeroPoint)).values;
  const auto axis = static_cast<int>(number_of(op, "quant_axis"));
  if (axis >= weight.shape.size()) return;
  const size_t channels = axis < 0 ? 1 : weight.shape[axis];
  if (scales.size() != channels || (zeros.size() != 1 && zeros.size() != channels)) return;
  const size_t stride = axis < 0 ? 1 : compute::dense_strides(weight.shape)[axis];
  const auto top = static_cast<float>(number_of(op, "qmax"));
  for (size_t i = 0; number_of(op, "only_observer") == 0 && i < weight.values.size(); ++i) {
    const size_t channel = i / stride % channels;
    weight.values[i] = (weight.values[i] - zeros[channel % zeros.size()]) * scales[channel] / top;
  }
  graph.replace(op, graph.add_constant(weight, is_float(op->result(0)) ? op->result(0) : op->operand_source(kScale)));
}

// Paddle would compute an op of constants once, by the CPU's quantize_linear, which knows no zero points either. It
// leaves one that reads an input, and inference ignores the accumulator.
void keep_on_device(Graph& graph) {
  const std::vector<Op> ops = graph.ops();
  const auto first_input =
      std::ranges::find_if(ops, [](Op op) { return name_of(op) == "data" || name_of(op) == "feed"; });
  if (first_input == ops.end()) return;
  Op input = *first_input;
  std::unordered_set<Op> varying;
  for (Op outer : ops) {
    outer->Walk([&](Op op) {
      const std::string name = name_of(op);
      const bool varies = std::ranges::any_of(op->operands_source(), [&](Value value) {
        return value && (value.defining_op() == nullptr || varying.contains(value.defining_op()));
      });
      if (varies || name == "data" || name == "feed") {
        varying.insert(op);
      } else if ((name == "quantize_linear" || name == "dequantize_linear") && graph.has(op) &&
                 number_of(op, "is_test") != 0) {
        if (Op front = &input->GetParent()->front(); front != input) input->MoveTo(input->GetParent(), *front);
        op->operand(kAccumulator).set_source(input->result(0));
        varying.insert(op);
      }
    });
  }
}

}  // namespace

void dequantize_weights(Graph& graph) {
  for (Op op : graph.ops()) {
    if (name_of(op) == "dequantize_linear" && graph.has(op)) fold(graph, op);
  }
  keep_on_device(graph);
}

}  // namespace paddle_opencl::plugin
