#include "plugin/fusion/passes/late.h"

#include <map>
#include <ranges>

#include "paddle/pir/include/core/builtin_op.h"
#include "plugin/fusion/passes/training.h"

namespace paddle_opencl::plugin {
namespace {

bool is_closed(const Dims& shape) { return std::ranges::count(shape, -1) == 0; }

template <class Test>
bool has_reader(Value value, const Test& test) {
  for (auto use = value.use_begin(); use != value.use_end(); ++use) {
    if (test(use->owner())) return true;
  }
  return false;
}

bool is_output(Op op) { return op->isa<pir::ShadowOutputOp>(); }

// Whether the backward program gets it, and the caller does not.
bool is_saving(Op op) { return is_output(op) && text_of(op, "output_name").starts_with("middle_"); }

// Of an op that makes a list of gradients. Empty unless they are taken from that at once.
std::vector<Value> gradients_from(Op op) {
  Op split = only_reader(op->result(0));
  return name_of(split) == "split" ? split->results() : std::vector<Value>{};
}

pir::Type list_type(const std::vector<Value>& like) {
  std::vector<pir::Type> types;
  types.reserve(like.size());
  for (const Value each : like) types.push_back(each.type());
  return pir::VectorType::get(pir::IrContext::Instance(), types);
}

// The terms of an `add_n` that a pass may move, or none.
std::vector<Value> terms_of(const Graph& graph, Op sum) {
  if (name_of(sum) != "add_n" || !is_float(sum->result(0)) || !graph.is_stable(sum->result(0))) return {};
  const std::vector<Value> terms = tensors_in(sum->operand_source(0));
  const auto suits = [&](Value term) { return is_float(term) && graph.is_stable(term); };
  return std::ranges::all_of(terms, suits) ? terms : std::vector<Value>{};
}

void absorb_casts(Graph& graph, Op sum) {
  std::vector<Value> terms = terms_of(graph, sum);
  bool has_casts = false;
  for (Value& term : terms) {
    Op cast = term.HasOneUse() ? term.defining_op() : nullptr;
    if (name_of(cast) != "cast" || !is_float32(term) || !is_float(cast->operand_source(0)) ||
        !graph.is_stable(cast->operand_source(0)))
      continue;
    term = cast->operand_source(0);
    has_casts = true;
  }
  if (!has_casts || terms.size() < 2 || terms.size() > Chain::kWidest.tensors) return;
  ChainAttributes ops;
  for (size_t i = 1; i < terms.size(); ++i) {
    ops.arguments.push_back(i == 1 ? OpChain::argument(OpChain::kTensor, 0) : OpChain::argument(OpChain::kStep, i - 2));
    ops.arguments.push_back(OpChain::argument(OpChain::kTensor, i));
    ops.steps.emplace_back("add");
  }
  graph.replace(sum, add_chain(graph, sum, terms, ops, sum->result(0)));
}

// The gradient of a batch norm with a residual has six tensors, and takes a second term of dout as a seventh.
void absorb_sum(Graph& graph, Op gradient) {
  std::vector<Value> tensors = tensors_in(gradient->operand_source(0));
  const Value dout = gradient->operand_source(2);
  const std::vector<Value> terms = terms_of(graph, dout.HasOneUse() ? dout.defining_op() : nullptr);
  std::vector<Value> results = gradients_from(gradient);
  if (tensors.size() != 6 || terms.size() != 2 || results.empty()) return;
  tensors.push_back(terms[1]);
  std::vector<Value> like = results;
  like.push_back(terms[1]);
  const Value list =
      graph.add(gradient, gradient->name(), {graph.add_list(gradient, tensors), gradient->operand_source(1), terms[0]},
                gradient->attributes(), list_type(like));
  const std::vector<Value> made = graph.add_split(gradient, list);
  for (size_t i = 0; i < results.size(); ++i) results[i].ReplaceAllUsesWith(made[i]);
  graph.remove_if_unread(results[0].defining_op());
}

void cast_together(Graph& graph, const std::vector<Op>& casts, Op place) {
  constexpr size_t kFewest = 4;
  if (casts.size() < kFewest) return;
  std::vector<Value> from, to;
  std::vector<int> dtypes;
  for (Op cast : casts) {
    from.push_back(cast->operand_source(0));
    to.push_back(cast->result(0));
    dtypes.push_back(static_cast<int>(paddle_dtype(cast->result(0))));
  }
  const std::vector<Value> made = graph.add_split(
      place, graph.add_fused(place, "opencl_casts_grad", from, {{"dtypes", list_attribute(dtypes)}}, {list_type(to)}));
  for (size_t i = 0; i < casts.size(); ++i) graph.replace(casts[i], made[i]);
}

}  // namespace

void pass_on_unchanged_gradients(Graph& graph) {
  for (Op op : graph.ops()) {
    if (name_of(op) != "opencl_chain_grad" || number_of(op, "summed") != 0) continue;
    const std::vector<Value> gradients = gradients_from(op);
    const Value dout = op->operand_source(2);
    if (gradients.empty() || !is_closed(shape_of(dout))) continue;
    const ChainAttributes ops = chain_of(op);
    const OpChain chain{ops.steps, ops.arguments, gradients.size(), ops.numbers.size()};
    std::map<int64_t, Value> known{{compute::ChainGradients::kUnchanged, dout}};
    auto wanted = static_cast<int>(number_of(op, "wanted"));
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Value gradient = gradients[i];
      if ((wanted >> i & 1) == 0 || !is_float(gradient) || shape_of(gradient) != shape_of(dout)) continue;
      const Value same = known.try_emplace(chain.gradients().same_as[i], gradient).first->second;
      if (same == gradient || dtype_of(same) != dtype_of(gradient) || !graph.is_stable(same) ||
          !graph.is_stable(gradient) || graph.aliases().is_returned(gradient))
        continue;
      gradient.ReplaceAllUsesWith(same);
      wanted &= ~(1 << i);
    }
    op->set_attribute("wanted", attribute(wanted));
  }
}

void fuse_gradient_sums(Graph& graph) {
  for (Op op : graph.ops()) {
    if (!graph.has(op)) continue;
    if (name_of(op) == "opencl_batch_norm_grad") absorb_sum(graph, op);
    if (name_of(op) == "add_n") absorb_casts(graph, op);
  }
}

void batch_weight_casts(Graph& graph) {
  std::vector<Op> weights, gradients;
  for (Op op : graph.ops()) {
    if (name_of(op) != "cast") continue;
    const Value from = op->operand_source(0), to = op->result(0);
    if (!is_float(from) || !is_float(to) || !graph.is_stable(from) || !graph.is_stable(to)) continue;
    // A large weight that is not saved would only take memory for longer.
    if (name_of(from.defining_op()) == "parameter" && (has_reader(to, is_saving) || shape_of(from).size() == 1)) {
      weights.push_back(op);
    } else if (Op reader = only_reader(to); reader != nullptr && is_output(reader) && !is_saving(reader)) {
      gradients.push_back(op);
    }
  }
  for (Op cast : weights) {
    Op parameter = cast->operand_source(0).defining_op();
    parameter->MoveTo(parameter->GetParent(), parameter->GetParent()->begin());
  }
  if (!weights.empty()) cast_together(graph, weights, weights.front());

  // Gradients are cast before the outputs that end the program, so one that is put out earlier keeps its cast.
  const std::vector<Op> ops = graph.ops();
  const std::ranges::subrange ending(std::ranges::find_if_not(ops | std::views::reverse, is_output).base(), ops.end());
  std::erase_if(gradients, [&](Op cast) { return std::ranges::count(ending, only_reader(cast->result(0))) == 0; });
  if (!gradients.empty()) cast_together(graph, gradients, ending.front());
}

void share_reshaped(Graph& graph) {
  const auto reaches_caller = [](Op op) { return is_output(op) && !is_saving(op); };
  for (Op op : graph.ops()) {
    if (name_of(op) != "reshape") continue;
    const Value from = op->operand_source(0), to = op->result(0);
    const auto is_private = [&](Value value) {
      return is_float(value) && !graph.aliases().is_written(value) && !graph.aliases().is_shared(value) &&
             !graph.aliases().is_external(value) && !has_reader(value, reaches_caller);
    };
    if (from.HasOneUse() || !is_private(from) || !is_private(to)) continue;
    const Value alias = graph.add(op, "pd_op.share_data_", {from}, {}, from.type());
    graph.replace(op, graph.add(op, "pd_op.reshape_", {alias, op->operand_source(1)}, {}, to.type()));
  }
}

}  // namespace paddle_opencl::plugin
