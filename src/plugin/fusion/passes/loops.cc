// Work that a loop need not repeat, and waits that it need not make.

#include "plugin/fusion/passes/loops.h"

#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

// As the keys of a decoder's attention are. It cannot fail, even where the loop would not have run at all.
bool is_invariant_product(const Graph& graph, Op op) {
  if (name_of(op) != "matmul" || !graph.is_constant(op->operand_source(1)) || number_of(op, "transpose_x") != 0)
    return false;
  const Value x = op->operand_source(0), weights = op->operand_source(1), product = op->result(0);
  const auto is_from_outside = [&](Value value) {
    return value.defining_op() != nullptr && value.defining_op()->GetParent() != op->GetParent();
  };
  const Aliases& aliases = graph.aliases();
  return is_from_outside(x) && is_from_outside(weights) && is_float(x) && shape_of(x).back() > 0 &&
         shape_of(weights).size() == 2 && !aliases.is_written(x) && !aliases.is_shared(product) &&
         !aliases.is_written(product);
}

// Whether an `if` only chooses between single numbers, as it does for `break`.
bool only_chooses(const Graph& graph, Op op) {
  if (op->num_results() == 0) return false;
  for (pir::Block& branch : op->blocks()) {
    for (pir::Operation& inner : branch) {
      if (name_of(&inner) != "full" && name_of(&inner) != "yield") return false;
    }
  }
  const Dims single = shape_of(op->operand_source(0));
  return std::ranges::count(single, 1) == single.size() &&
         std::ranges::all_of(carried_through(op), [&](const Carried& each) {
           const Value result = each.to[0];
           return is_whole(result) && shape_of(result) == single && !graph.aliases().is_written(result) &&
                  std::ranges::all_of(each.from, [&](Value choice) { return choice.type() == result.type(); });
         });
}

// The device then chooses, and the condition is not read back.
void choose_on_device(Graph& graph, Op op) {
  const std::vector<Carried> results = carried_through(op);
  for (pir::Block& branch : op->blocks()) {
    while (branch.size() > 1) branch.front().MoveTo(op->GetParent(), *op);
  }
  for (const auto& [from, to] : results)
    Value(to[0]).ReplaceAllUsesWith(
        graph.add(op, "pd_op.where", {op->operand_source(0), from[0], from[1]}, {}, to[0].type()));
  op->Erase();
}

}  // namespace

void lighten_loops(Graph& graph) {
  for (Op op : graph.all_named("if")) {
    if (only_chooses(graph, op)) choose_on_device(graph, op);
  }
  for (Op op : graph.all_named("matmul")) {
    Op loop = op->GetParentOp();
    if (name_of(loop) == "while" && is_invariant_product(graph, op)) op->MoveTo(loop->GetParent(), *loop);
  }
}

void keep_conditions_on_host(pir::Block& block) {
  std::vector<Op> uploads;
  block.Walk([&](Op op) {
    if (name_of(op) != "while") return;
    pir::Block& body = op->region(0).front();
    Op upload = body.back().operand_source(0).defining_op();
    if (name_of(upload) != "memcpy_h2d" || !upload->result(0).HasOneUse()) return;
    // The loop's own condition will share its storage, so it must be a new value in each round.
    const Value condition = upload->operand_source(0);
    if (condition.HasOneUse() && condition.defining_op() != nullptr && condition.defining_op()->GetParent() == &body)
      uploads.push_back(upload);
  });
  for (Op upload : uploads) {
    upload->result(0).ReplaceAllUsesWith(upload->operand_source(0));
    upload->Erase();
  }
}

}  // namespace paddle_opencl::plugin
