#include "compute/convolution/packed.h"
#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/fusion/passes/elementwise.h"
#include "plugin/fusion/passes/linear.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

const std::vector kToLast{0, 2, 3, 1};
const std::vector kToFirst{0, 3, 1, 2};

pir::Type permuted_type(Value value, const std::vector<int>& order) {
  Dims shape;
  for (const int axis : order) shape.push_back(shape_of(value)[axis]);
  return with_shape(value, shape);
}

// Converts ops one at a time, each between two transposes. Where two converted ops meet, those go.
class LayoutConverter {
 public:
  explicit LayoutConverter(Graph& graph) : graph_(graph) {}

  void visit(Op op) {
    if (op->num_results() == 0 || !is_image(op->result(0))) return;
    const std::string name = name_of(op);
    if (const auto linear = Linear::of(graph_, op)) {
      if (linear->kind == Linear::Kind::kMatmul || linear->holder != op || linear->output_axis() != 1) return;
      const bool packs =
          compute::packed_layout(linear->form(), shape_of(linear->weights())) != compute::FilterLayout::kPlain;
      if (linear->kind == Linear::Kind::kTransposed ? is_converted(linear->x()) : packs) convert_with_format(op);
    } else if (name == "pool2d" || name == "nearest_interp" || name == "bilinear_interp" || name == "bicubic_interp") {
      if (is_converted(op->operand_source(0)) && channel_axis(op, 4) == 1) convert_with_format(op);
    } else if (name == "concat") {
      visit_concat(op);
    } else if (const auto step = as_elementwise(graph_, op); step && suits(op, step->tensors)) {
      convert(op, op, step->tensors);
    }
  }

  void finish() {
    for (const auto& [inverse, source] : converted_) graph_.remove_if_unread(inverse);
  }

 private:
  bool is_image(Value value) const { return is_float(value) && shape_of(value).size() == 4 && graph_.is_stable(value); }
  bool is_converted(Value value) const { return converted_.contains(value.defining_op()); }

  // Whether the first operands of `holder` are worth converting, and can be.
  bool suits(Op holder, int operands) const {
    bool any_converted = false;
    for (int i = 0; i < operands; ++i) {
      const Value value = holder->operand_source(i);
      if (!is_image(value) && !graph_.is_constant(value) && !is_single(value)) return false;
      any_converted = any_converted || is_converted(value);
    }
    return any_converted;
  }

  static bool is_single(Value value) {
    return is_float(value) && std::ranges::all_of(shape_of(value), [](int64_t size) { return size == 1; });
  }

  void visit_concat(Op op) {
    Op list = op->operand_source(0).defining_op();
    Op axis = op->operand_source(1).defining_op();
    if (name_of(list) != "combine" || name_of(axis) != "full" || only_reader(list->result(0)) != op ||
        !std::ranges::all_of(list->operands_source(), [&](Value value) { return is_image(value); }) ||
        !suits(list, static_cast<int>(list->num_operands()))) {
      return;
    }
    pir::AttributeMap attributes = axis->attributes();
    const int moved = kToFirst.at(compute::normalize_axis(static_cast<int64_t>(number_of(axis, "value")), 4));
    attributes["value"] = pir::DoubleAttribute::get(op->ir_context(), moved);
    graph_.set_operand(op, 1, graph_.add(op, axis->name(), {}, attributes, axis->result(0).type()));
    convert(op, list, static_cast<int>(list->num_operands()));
    retype_list(list);
  }

  void convert_with_format(Op op) {
    op->set_attribute("data_format", attribute(std::string("NHWC")));
    convert(op, op, 1);
  }

  void convert(Op op, Op holder, int operands) {
    for (int i = 0; i < operands; ++i) graph_.set_operand(holder, i, converted(holder->operand_source(i), holder));
    Value result = op->result(0);
    const pir::Type type = result.type();
    result.set_type(permuted_type(result, kToLast));
    const Value restored =
        graph_.add(after(op), "pd_op.transpose", {result}, {{"perm", list_attribute(kToFirst)}}, type);
    result.ReplaceUsesWithIf(restored, [&](pir::OpOperand use) { return use.owner() != restored.defining_op(); });
    converted_[restored.defining_op()] = result;
  }

  Value converted(Value value, Op reader) {
    if (is_converted(value)) return converted_.at(value.defining_op());
    if (is_single(value)) return value;
    if (graph_.is_constant(value))
      return graph_.add_constant(permuted(graph_.constant(value), {kToLast.begin(), kToLast.end()}), value);
    Value& copy = copies_[value];
    if (!copy)
      copy = graph_.add(reader, "pd_op.transpose", {value}, {{"perm", list_attribute(kToLast)}},
                        permuted_type(value, kToLast));
    return copy;
  }

  Graph& graph_;
  std::unordered_map<Op, Value> converted_;  // by the transposes that convert them back
  std::unordered_map<Value, Value> copies_;
};

}  // namespace

void put_channels_last(Graph& graph) {
  LayoutConverter converter(graph);
  for (Op op : graph.ops()) {
    if (graph.has(op)) converter.visit(op);
  }
  converter.finish();
}

}  // namespace paddle_opencl::plugin
