#include "plugin/fusion/passes/chain.h"

#include <ranges>

#include "plugin/fusion/passes/linear.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int kMostAxes = 7;
// Longer chains gain little more, and the time of the passes and of the compiler grows with their square.
constexpr size_t kMostSteps = 32;

}  // namespace

Chain::Chain(const Graph& graph, Op last, Limits limits, const std::vector<Value>& ends)
    : graph_(graph), last_(last), limits_(limits) {
  if (!absorb(last)) return;
  for (bool grew = true; grew;) {
    const std::vector<Value> candidates = inputs();
    grew = std::ranges::any_of(candidates, [&](Value input) {
      return std::ranges::count(ends, input) == 0 && is_private(input) && absorb(input.defining_op());
    });
  }
}

bool Chain::is_private(Value value) const {
  for (auto use = value.use_begin(); use != value.use_end(); ++use) {
    if (!contains(use->owner())) return false;
  }
  return graph_.is_made_here(value) && shape_of(value) == shape_of(last_->result(0));
}

ChainAttributes Chain::attributes(const std::vector<Value>& tensors) const {
  ChainAttributes result;
  std::unordered_map<Value, int> codes;
  for (size_t i = 0; i < tensors.size(); ++i) codes[tensors[i]] = OpChain::argument(OpChain::kTensor, i);
  const auto add_number = [&](double number) {
    result.arguments.push_back(OpChain::argument(OpChain::kNumber, result.numbers.size()));
    result.numbers.push_back(static_cast<float>(number));
  };
  for (const auto& [op, step] : steps_ | std::views::reverse) {
    for (int i = 0; i < step.tensors; ++i) {
      const Value value = op->operand_source(i);
      if (is_number(op, i)) {
        add_number(graph_.constant(value).values[0]);
      } else {
        result.arguments.push_back(codes.at(value));
      }
    }
    std::ranges::for_each(step.numbers, add_number);
    codes[op->result(0)] = OpChain::argument(OpChain::kStep, result.steps.size());
    result.steps.push_back(step.formula);
  }
  return result;
}

Op Chain::fuse(Graph& graph) const {
  const Value fused = graph.add_fused(last_, "opencl_elementwise", inputs_, attributes_of(attributes(inputs_)),
                                      {last_->result(0).type()});
  graph.replace(last_, fused);
  return fused.defining_op();
}

bool Chain::contains(Op op) const { return std::ranges::count(steps_, op, &std::pair<Op, Elementwise>::first) > 0; }

// A constant with one element, beside a tensor that gives the result its rank.
bool Chain::is_number(Op op, int position) const {
  const Value value = op->operand_source(position);
  if (op->num_operands() != 2 || !graph_.is_constant(value) || product(shape_of(value)) != 1) return false;
  const Value other = op->operand_source(1 - position);
  return is_float(other) && !graph_.is_constant(other) && shape_of(other).size() >= shape_of(value).size();
}

bool Chain::absorb(Op op) {
  const auto step = steps_.size() < kMostSteps ? as_elementwise(graph_, op) : std::nullopt;
  if (!step || shape_of(op->result(0)).size() > kMostAxes) return false;
  const auto drops = [](const auto& each) { return each.second.formula == "dropout"; };
  if (step->formula == "dropout" && std::ranges::any_of(steps_, drops)) return false;  // there is one mask
  std::vector<Value> inputs = inputs_;
  std::erase(inputs, op->result(0));
  size_t numbers = numbers_ + step->numbers.size();
  for (int i = step->tensors - 1; i >= 0; --i) {
    if (is_number(op, i)) {
      ++numbers;
    } else {
      std::erase(inputs, op->operand_source(i));
      inputs.insert(inputs.begin(), op->operand_source(i));
    }
  }
  if (inputs.size() + numbers > limits_.operands || inputs.size() > limits_.tensors) return false;
  steps_.emplace_back(op, *step);
  inputs_ = std::move(inputs);
  numbers_ = numbers;
  return true;
}

pir::AttributeMap attributes_of(const ChainAttributes& ops) {
  return {{"steps", list_attribute(ops.steps)},
          {"wiring", list_attribute(ops.arguments)},
          {"numbers", list_attribute(ops.numbers)}};
}

ChainAttributes chain_of(Op fused) {
  const auto items = [&](const char* name) { return fused->attribute<pir::ArrayAttribute>(name).AsVector(); };
  ChainAttributes ops;
  for (const pir::Attribute each : items("steps")) ops.steps.push_back(each.dyn_cast<pir::StrAttribute>().AsString());
  for (const pir::Attribute each : items("wiring"))
    ops.arguments.push_back(each.dyn_cast<pir::Int32Attribute>().data());
  for (const pir::Attribute each : items("numbers")) ops.numbers.push_back(each.dyn_cast<pir::FloatAttribute>().data());
  return ops;
}

bool gives_bare_sums(Op op) {
  if (!is_int8_layer(op)) return false;
  return std::ranges::all_of(chain_of(op).steps, [](const std::string& step) { return step == "as_float32"; });
}

bool can_be_fused(const Graph& graph, Op op) {
  return is_fused(op) || Chain(graph, op, Chain::kWidest, op->operands_source()).size() == 1;
}

Op as_fused(Graph& graph, Op op) {
  return is_fused(op) ? op : Chain(graph, op, Chain::kWidest, op->operands_source()).fuse(graph);
}

void set_chain(Op fused, const ChainAttributes& ops) {
  for (const auto& [name, value] : attributes_of(ops)) fused->set_attribute(name, value);
}

void store_as(Op fused, DType dtype) {
  ChainAttributes ops = chain_of(fused);
  if (!OpChain{ops.steps, ops.arguments, 0, 0}.dtype()) {
    ops.arguments.push_back(ops.steps.empty() ? OpChain::argument(OpChain::kTensor, 0)
                                              : OpChain::argument(OpChain::kStep, ops.steps.size() - 1));
    ops.steps.emplace_back();
  }
  ops.steps.back() = fmt::format("as_{}", info(dtype).name);
  set_chain(fused, ops);
  retype(fused->result(0), dtype);
}

}  // namespace paddle_opencl::plugin
