#include <ranges>

#include "plugin/custom_ops/recipe.h"
#include "plugin/passes/elementwise.h"
#include "plugin/passes/linear.h"
#include "plugin/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

// With more, a launch's arguments would outgrow what every device accepts.
constexpr size_t kMostOperands = 11;
constexpr int kMostAxes = 7;
// Longer chains gain little more, and the time of the passes and of the compiler grows with their square.
constexpr size_t kMostSteps = 32;

// An elementwise op with those before it that have its shape and that nothing else reads.
class Chain {
 public:
  Chain(const Graph& graph, Op last) : graph_(graph), last_(last) {
    if (!absorb(last)) return;
    for (bool grew = true; grew;) {
      const std::vector<Value> candidates = inputs();
      grew = std::ranges::any_of(candidates,
                                 [&](Value input) { return is_private(input) && absorb(input.defining_op()); });
    }
  }

  size_t size() const { return steps_.size(); }

  // The tensors that it reads.
  const std::vector<Value>& inputs() const { return inputs_; }

  bool is_private(Value value) const {
    for (auto use = value.use_begin(); use != value.use_end(); ++use) {
      if (!contains(use->owner())) return false;
    }
    return value.defining_op() != nullptr && shape_of(value) == shape_of(last_->result(0));
  }

  // `tensors` are the inputs, in any order.
  Recipe recipe(const std::vector<Value>& tensors) const {
    Recipe result;
    std::unordered_map<Value, int> wires;
    for (size_t i = 0; i < tensors.size(); ++i) wires[tensors[i]] = Recipe::wire(Recipe::kTensor, i);
    const auto add_number = [&](double number) {
      result.wiring.push_back(Recipe::wire(Recipe::kNumber, result.numbers.size()));
      result.numbers.push_back(static_cast<float>(number));
    };
    for (const auto& [op, step] : steps_ | std::views::reverse) {
      for (int i = 0; i < step.tensors; ++i) {
        const Value value = op->operand_source(i);
        is_number(op, i) ? add_number(graph_.constant(value).values[0]) : result.wiring.push_back(wires.at(value));
      }
      std::ranges::for_each(step.numbers, add_number);
      wires[op->result(0)] = Recipe::wire(Recipe::kStep, result.steps.size());
      result.steps.push_back(step.formula);
    }
    return result;
  }

 private:
  bool contains(Op op) const { return std::ranges::count(steps_, op, &std::pair<Op, Elementwise>::first) > 0; }

  // A constant with one element, beside a tensor that gives the result its rank.
  bool is_number(Op op, int position) const {
    const Value value = op->operand_source(position);
    if (op->num_operands() != 2 || !graph_.is_constant(value) || product(shape_of(value)) != 1) return false;
    const Value other = op->operand_source(1 - position);
    return is_float(other) && !graph_.is_constant(other) && shape_of(other).size() >= shape_of(value).size();
  }

  bool absorb(Op op) {
    const auto step = steps_.size() < kMostSteps ? as_elementwise(graph_, op) : std::nullopt;
    if (!step || shape_of(op->result(0)).size() > kMostAxes) return false;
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
    if (inputs.size() + numbers > kMostOperands) return false;
    steps_.emplace_back(op, *step);
    inputs_ = std::move(inputs);
    numbers_ = numbers;
    return true;
  }

  const Graph& graph_;
  Op last_;
  std::vector<std::pair<Op, Elementwise>> steps_;  // each after all that read it
  std::vector<Value> inputs_;
  size_t numbers_ = 0;
};

pir::AttributeMap attributes_of(const Recipe& recipe) {
  return {{"steps", list_attribute(recipe.steps)},
          {"wiring", list_attribute(recipe.wiring)},
          {"numbers", list_attribute(recipe.numbers)}};
}

template <class Visit>
void from_the_end(Graph& graph, Visit visit) {
  const std::vector<Op> ops = graph.ops();
  for (Op op : ops | std::views::reverse) {
    if (graph.has(op)) visit(op, Chain(graph, op));
  }
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  from_the_end(graph, [&](Op last, const Chain& chain) {
    std::vector<Value> tensors = chain.inputs();
    for (Value& sums : tensors) {
      const auto linear = chain.is_private(sums) ? Linear::of(graph, sums.defining_op()) : std::nullopt;
      if (!linear || (linear->kind == Linear::Kind::kTransposed && !linear->makes_blocks()) ||
          linear->holder != linear->op)
        continue;
      std::swap(sums, tensors[0]);
      graph.replace(last, linear->fused(graph, last, {tensors.begin() + 1, tensors.end()},
                                        attributes_of(chain.recipe(tensors)), last->result(0).type()));
      return;
    }
  });
}

void fuse_elementwise(Graph& graph) {
  from_the_end(graph, [&](Op last, const Chain& chain) {
    const std::vector<Value>& tensors = chain.inputs();
    if (chain.size() < 2 || std::ranges::all_of(tensors, [&](Value each) { return graph.is_constant(each); })) return;
    graph.replace(last, graph.add_fused(last, "opencl_elementwise", tensors, attributes_of(chain.recipe(tensors)),
                                        last->result(0).type()));
  });
}

}  // namespace paddle_opencl::plugin
