#include "compute/formula/derivative.h"

#include "compute/formula/functions.h"
#include "compute/formula/substitution.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

using Kind = Node::Kind;

// In forward mode, so that the branch of a choice that is not taken brings no NaN. A null Expr is a derivative of zero.
class Differentiator {
 public:
  Differentiator(const Tree& tree, int parameter)
      : tree_(tree),
        builder_(tree.text),
        value_(builder_, tree, copy_parameters(builder_, tree)),
        of_variables_(tree.variables.size()) {
    builder_.require_floats({}, {tree.text});
    for (int i = 0; i < tree.parameter_count; ++i) of_variables_[i] = i == parameter ? one_ : nullptr;
  }

  Tree finish() {
    std::vector<Expr> results;
    results.reserve(tree_.results.size());
    for (const Expr& result : tree_.results) results.push_back(or_zero(derive(*result)));
    return builder_.finish(results);
  }

 private:
  Expr constant(std::string_view text) {
    return builder_.as({},
                       builder_.make({.text = text, .type = Type::literal(DType::kInt32), .location = {tree_.text}}));
  }
  Expr or_zero(const Expr& value) { return value ? value : constant("0"); }
  Expr operate(std::string_view sign, const std::vector<Expr>& operands) {
    return builder_.make(
        {.kind = Kind::kOperator, .text = sign, .operands = operands, .location = operands[0]->location});
  }
  Expr negated(const Expr& a) { return a ? operate("-", {a}) : nullptr; }
  Expr plus(const Expr& a, const Expr& b) {
    if (a && b) return operate("+", {a, b});
    return a ? a : b;
  }
  Expr times(const Expr& slope, const Expr& factor) { return slope == one_ ? factor : operate("*", {slope, factor}); }
  // Naming what is used again keeps higher derivatives from growing exponentially.
  Expr named(const Expr& value) {
    return value->operands.empty() || value->kind == Kind::kBroadcast
               ? value
               : builder_.define({.name = "part", .value = value});
  }

  Expr derive(const Node& node) {
    if (node.type.kind == Type::Kind::kComplex) node.location.fail("complex values cannot be differentiated");
    if (node.type.kind != Type::Kind::kVector || !is_float(node.type.lanes_for(DType::kFloat32))) return nullptr;
    if (node.type != Type{}) node.location.fail("only floats of type T can be differentiated");
    switch (node.kind) {
      case Kind::kVariable:
        return of_variable(node.variable);
      case Kind::kOperator:
        return of_operator(node);
      case Kind::kSelect:
        return of_choice(node);
      case Kind::kCall:
        return node.text == "where" ? of_choice(node) : of_call(node);
      default:
        return node.operands.empty() ? nullptr : derive(*node.operands[0]);
    }
  }

  Expr of_variable(int index) {
    if (!of_variables_[index]) {
      const Expr slope = derive(*tree_.variables[index].value);
      of_variables_[index] = slope ? named(slope) : nullptr;
    }
    return *of_variables_[index];
  }

  Expr of_operator(const Node& node) {
    const Expr& a = node.operands.front();
    const Expr& b = node.operands.back();
    const Expr da = derive(*a);
    if (node.operands.size() == 1) return negated(da);
    const Expr db = derive(*b);
    if (node.text == "+" || node.text == "-") return plus(da, node.text == "+" ? db : negated(db));
    const auto value = [&](const Expr& each) { return builder_.as({}, value_(each)); };
    if (node.text == "*") {
      const Expr by_a = da ? times(da, value(b)) : nullptr;
      return plus(by_a, db ? times(db, value(a)) : nullptr);
    }
    if (!da && !db) return nullptr;
    const Expr divisor = named(value(b));
    const Expr top = plus(da, db ? negated(times(db, operate("/", {value(a), divisor}))) : nullptr);
    return operate("/", {top, divisor});
  }

  Expr of_choice(const Node& node) {
    const Expr chosen = derive(*node.operands[1]);
    const Expr other = derive(*node.operands[2]);
    if (!chosen && !other) return nullptr;
    Node choice = node;
    choice.operands = {value_(node.operands[0]), or_zero(chosen), or_zero(other)};
    return builder_.make(choice);
  }

  // By the chain rule.
  Expr of_call(const Node& node) {
    std::vector<Expr> slopes;
    slopes.reserve(node.operands.size());
    for (const Expr& operand : node.operands) slopes.push_back(derive(*operand));
    if (std::ranges::count(slopes, nullptr) == std::ssize(slopes)) return nullptr;
    const Formula partials = find_function(node.text)->partials;
    if (partials.empty()) node.location.fail(fmt::format("{} has no derivative", node.text));
    std::vector<Expr> arguments;
    arguments.reserve(node.operands.size());
    for (const Expr& operand : node.operands) arguments.push_back(named(value_(operand)));
    Substitution at_arguments(builder_, partials.tree(), arguments);
    Expr sum;
    for (size_t i = 0; i < slopes.size(); ++i) {
      const Expr& partial = partials.tree().results.at(i);
      const bool is_zero = partial->kind == Kind::kBroadcast && partial->operands[0]->text == "0";
      if (!slopes[i] || is_zero) continue;
      const Expr outer = at_arguments(partial);
      sum = plus(sum, slopes[i] == one_ ? outer
                                        : builder_.make({.kind = Kind::kCall,
                                                         .text = "chain_rule",
                                                         .operands = {slopes[i], outer},
                                                         .location = node.location}));
    }
    return sum;
  }

  const Tree& tree_;
  TreeBuilder builder_;
  Substitution value_;
  std::vector<std::optional<Expr>> of_variables_;
  Expr one_ = constant("1");
};

}  // namespace

Formula derivative(Formula formula, int parameter) {
  const Tree& tree = formula.tree();
  require(parameter >= 0 && parameter < tree.parameter_count && tree.variables[parameter].type == Type{},
          "the formula '{}' has no parameter {} of type T", tree.text, parameter);
  return Formula(Differentiator(tree, parameter).finish());
}

}  // namespace paddle_opencl::compute
