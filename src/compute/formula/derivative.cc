#include "compute/formula/derivative.h"

#include "compute/core/memo.h"
#include "compute/formula/functions.h"
#include "compute/formula/substitution.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

using Kind = Node::Kind;

bool is_complex(const Expr& value) { return value->type.kind == Type::Kind::kComplex; }

// In forward mode, so that the branch of a choice that is not taken brings no NaN. A null Expr is a derivative of zero.
class Differentiator {
 public:
  // The builder has its parameters, of which `arguments` stand for those of the tree.
  Differentiator(TreeBuilder& builder, const Tree& tree, const std::vector<Expr>& arguments)
      : tree_(tree), builder_(builder), value_(builder, tree, arguments) {
    builder_.require_floats({}, {tree.text});
  }

  std::vector<Expr> derivatives(int parameter) {
    std::vector<Expr> slopes = along(parameter, one_);
    for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = or_zero(slopes[i], tree_.results[i]->type);
    return slopes;
  }

  // A complex parameter is two real ones.
  Expr gradient(int parameter, const std::vector<Expr>& given) {
    const auto towards = [&](const Expr& direction) { return inner_product(given, along(parameter, direction)); };
    if (tree_.variables[parameter].type == Type{}) return towards(one_);
    const Expr real = towards(call("complex_of", {one_, constant("0")}));
    return call("complex_of", {real, towards(call("complex_of", {constant("0"), one_}))});
  }

 private:
  std::vector<Expr> along(int parameter, const Expr& direction) {
    of_variables_.assign(tree_.variables.size(), std::nullopt);
    for (int i = 0; i < tree_.parameter_count; ++i) of_variables_[i] = i == parameter ? direction : nullptr;
    std::vector<Expr> slopes;
    slopes.reserve(tree_.results.size());
    for (const Expr& result : tree_.results) slopes.push_back(derive(*result));
    return slopes;
  }

  Expr inner_product(const std::vector<Expr>& given, const std::vector<Expr>& slopes) {
    Expr sum;
    for (size_t i = 0; i < slopes.size(); ++i) {
      if (!slopes[i]) continue;
      sum = plus(sum, is_complex(given[i]) ? part("re", call("complex_chain", {given[i], slopes[i]}))
                                           : call("chain_rule", {given[i], slopes[i]}));
    }
    return or_zero(sum);
  }

  Expr constant(std::string_view text) {
    return builder_.as({},
                       builder_.make({.text = text, .type = Type::literal(DType::kInt32), .location = {tree_.text}}));
  }
  Expr call(std::string_view function, const std::vector<Expr>& operands) {
    return builder_.make({.kind = Kind::kCall, .text = function, .operands = operands, .location = {tree_.text}});
  }
  Expr part(std::string_view which, const Expr& z) {
    return z ? builder_.make({.kind = Kind::kPart, .text = which, .operands = {named(z)}, .location = z->location})
             : nullptr;
  }
  Expr or_zero(const Expr& value, const Type& type = {}) {
    if (value) return value;
    return type.kind == Type::Kind::kComplex ? call("complex_real", {constant("0")}) : constant("0");
  }
  Expr operate(std::string_view sign, const std::vector<Expr>& operands) {
    return builder_.make(
        {.kind = Kind::kOperator, .text = sign, .operands = operands, .location = operands[0]->location});
  }
  Expr negated(const Expr& a) { return a ? operate("-", {a}) : nullptr; }
  Expr plus(const Expr& a, const Expr& b) {
    if (a && b) return is_complex(a) ? call("complex_add", {a, b}) : operate("+", {a, b});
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
    if (node.type.kind != Type::Kind::kComplex) {
      if (node.type.kind != Type::Kind::kVector || !is_float(node.type.lanes_for(DType::kFloat32))) return nullptr;
      if (node.type != Type{}) node.location.fail("only floats of type T can be differentiated");
    }
    switch (node.kind) {
      case Kind::kVariable:
        return of_variable(node.variable);
      case Kind::kOperator:
        return of_operator(node);
      case Kind::kSelect:
        return of_choice(node);
      case Kind::kPart:
        return part(node.text, derive(*node.operands[0]));
      case Kind::kCall:
        return node.text.ends_with("where") ? of_choice(node) : of_call(node);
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
    choice.operands = {value_(node.operands[0]), or_zero(chosen, node.type), or_zero(other, node.type)};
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
    for (const Expr& operand : node.operands) {
      if (!operand->type.is_literal()) arguments.push_back(named(value_(operand)));
    }
    if (node.text.starts_with("complex_")) return differential(partials.tree(), arguments, slopes);
    Substitution at_arguments(builder_, partials.tree(), arguments);
    Expr sum;
    for (size_t i = 0; i < slopes.size(); ++i) {
      const Expr& partial = partials.tree().results.at(i);
      const bool is_zero = partial->kind == Kind::kBroadcast && partial->operands[0]->text == "0";
      if (!slopes[i] || is_zero) continue;
      const Expr outer = at_arguments(partial);
      sum = plus(sum, slopes[i] == one_ ? outer : call("chain_rule", {slopes[i], outer}));
    }
    return sum;
  }

  Expr differential(const Tree& terms, std::vector<Expr> arguments, const std::vector<Expr>& slopes) {
    const size_t count = arguments.size();
    for (size_t i = 0; i < count; ++i) arguments.push_back(named(or_zero(slopes[i], arguments[i]->type)));
    Substitution at_arguments(builder_, terms, arguments);
    Expr sum;
    for (size_t i = 0; i < count; ++i) sum = plus(sum, slopes[i] ? at_arguments(terms.results.at(i)) : nullptr);
    return sum;
  }

  const Tree& tree_;
  TreeBuilder& builder_;
  Substitution value_;
  std::vector<std::optional<Expr>> of_variables_;
  Expr one_ = constant("1");
};

Tree pullback_of(const Tree& tree, int count) {
  TreeBuilder builder(tree.text);
  std::vector<Expr> arguments, given, gradients;
  for (const Variable& each : tree.parameters()) {
    arguments.push_back(builder.parameter(each.name, each.type));
    if (std::ssize(arguments) != count) continue;
    for (const Expr& result : tree.results) given.push_back(builder.parameter("gradient", result->type));
  }
  Differentiator differentiator(builder, tree, arguments);
  gradients.reserve(count);
  for (int i = 0; i < count; ++i) gradients.push_back(differentiator.gradient(i, given));
  return builder.finish(gradients);
}

}  // namespace

Formula derivative(Formula formula, int parameter) {
  const Tree& tree = formula.tree();
  require(parameter >= 0 && parameter < tree.parameter_count && tree.variables[parameter].type == Type{},
          "the formula '{}' has no parameter {} of type T", tree.name, parameter);
  TreeBuilder builder(tree.text);
  Differentiator differentiator(builder, tree, copy_parameters(builder, tree));
  return Formula(builder.finish(differentiator.derivatives(parameter)));
}

Formula pullback(Formula formula, int count) {
  require(count > 0 && count <= formula.tree().parameter_count, "the formula '{}' does not have {} parameters",
          formula.tree().name, count);
  return memoized(std::pair(formula, count), [&] { return Formula(pullback_of(formula.tree(), count)); });
}

}  // namespace paddle_opencl::compute
