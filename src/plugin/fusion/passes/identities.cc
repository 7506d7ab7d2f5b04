// Paddle has a pass for this, but it also drops casts that round and merges integer arithmetic.

#include "plugin/fusion/passes/elementwise.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

void drop_dropout(Graph& graph, Op op) {
  const Value x = op->operand_source(0);
  if (number_of(op, "is_test") == 0 || !op->result(1).use_empty()) return;
  if (text_of(op, "mode") == "upscale_in_train") {
    graph.replace(op, x);
    return;
  }
  Op rate = op->operand_source(2).defining_op();
  if (name_of(rate) != "full") return;
  pir::AttributeMap attributes = rate->attributes();
  attributes["value"] = pir::DoubleAttribute::get(op->ir_context(), 1 - number_of(rate, "value"));
  const Value kept = graph.add(op, rate->name(), {}, attributes, rate->result(0).type());
  graph.replace(
      op, graph.add(op, "pd_op.scale", {x, kept}, {{"bias", attribute(0.0F)}, {"bias_after_scale", attribute(true)}},
                    op->result(0).type()));
}

bool changes_nothing(const Graph& graph, Op op) {
  if (name_of(op) == "assign") return !graph.aliases().is_shared(op->result(0));  // a loop's variables keep theirs
  if (name_of(op) == "cast") return dtype_of(op->operand_source(0)) == dtype_of(op->result(0));
  const auto step = name_of(op) == "scale" ? as_elementwise(graph, op) : std::nullopt;
  return step && step->numbers == std::vector{1.0, 0.0};
}

}  // namespace

void drop_identities(Graph& graph) {
  const auto is_plain = [&](Value value) {
    return value && value.type() && value.type().isa<pir::DenseTensorType>() && graph.is_stable(value);
  };
  for (Op op : graph.ops()) {
    if (!graph.has(op) || op->num_operands() == 0 || op->num_results() == 0 || !is_plain(op->operand_source(0)) ||
        !is_plain(op->result(0))) {
      continue;
    }
    if (changes_nothing(graph, op)) {
      graph.replace(op, op->operand_source(0));
    } else if (name_of(op) == "dropout") {
      drop_dropout(graph, op);
    }
  }
}

}  // namespace paddle_opencl::plugin
