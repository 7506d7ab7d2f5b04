#include "compute/formula/builder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compute/formula/functions.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

using Kind = Node::Kind;

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

void require_real(const Node& node) {
  if (node.type.kind != Type::Kind::kVector && !node.type.is_literal()) {
    node.location.fail(fmt::format("a real value is needed, not {}", node.type.name()));
  }
}

bool is_complex_value(const Expr& value) { return value->type.kind == Type::Kind::kComplex; }

// An operator on complex numbers, as the call of complex.cl that does it.
Node complex_operation(Node node) {
  static const std::map<std::string_view, std::string_view> functions{
      {"+", "complex_add"},    {"-", "complex_subtract"}, {"*", "complex_multiply"},
      {"/", "complex_divide"}, {"==", "complex_equal"},   {"<", "complex_less"}};
  if (!functions.contains(node.text)) node.location.fail(fmt::format("complex numbers have no {}", node.text));
  const std::string_view sign = std::exchange(node.text, functions.at(node.text));
  node.kind = Kind::kCall;
  if (node.operands.size() == 1) node.text = "complex_negate";
  if (std::ranges::all_of(node.operands, is_complex_value)) return node;
  if (sign != "*" && sign != "+") node.location.fail("a complex number meets a real one only in * and +");
  if (!is_complex_value(node.operands[0])) std::swap(node.operands[0], node.operands[1]);
  node.text = sign == "*" ? "complex_scale" : "complex_shift";
  return node;
}

// Of the first argument that decides it.
Type any_type(const Function& function, const Node& call) {
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const Node& argument = *call.operands[i];
    if (function.prototype.parameters[static_cast<int>(i)] != TypeRule::kAny || argument.type.is_literal()) continue;
    require_real(argument);
    return argument.type;
  }
  return {};
}

}  // namespace

template <class Holds>
void TreeBuilder::check(const SourceLocation& location, const std::string& problem, const Holds& holds) {
  for (size_t i = 0; i < kMathTypes.size(); ++i) {
    if (tree_.refusals[i].empty() && !holds(i)) tree_.refusals[i] = location.describe(problem);
  }
  if (std::ranges::none_of(tree_.refusals, &std::string::empty)) location.fail(problem);
}

void TreeBuilder::require_floats(const Type& type, const SourceLocation& location) {
  check(location, "this needs floats", [&](size_t i) { return is_float(type.lanes[i]); });
}

void TreeBuilder::require_integers(const Type& type, const SourceLocation& location) {
  check(location, "this needs integers", [&](size_t i) { return !is_float(type.lanes[i]); });
}

void TreeBuilder::require_mask(const Node& mask, const Type& chosen) {
  if (mask.type.kind != Type::Kind::kVector) mask.location.fail("a mask is needed");
  check(mask.location, fmt::format("a mask as wide as {} is needed, not {}", chosen.name(), mask.type.name()),
        [&](size_t i) {
          return !is_float(mask.type.lanes[i]) && size_of(mask.type.lanes[i]) == size_of(chosen.lanes[i]);
        });
}

Expr TreeBuilder::add(const Variable& variable) {
  tree_.variables.push_back(variable);
  return std::make_shared<Node>(
      Node{.kind = Kind::kVariable,
           .text = variable.name,
           .type = variable.type,
           .variable = static_cast<int>(tree_.variables.size()) - 1,
           .location = variable.value ? variable.value->location : SourceLocation{tree_.text}});
}

Expr TreeBuilder::parameter(std::string_view name, const Type& type) {
  require(tree_.steps().empty(), "the parameter '{}' of a formula comes after a step", name);
  ++tree_.parameter_count;
  return add({.name = name, .type = type});
}

Expr TreeBuilder::define(Variable step) {
  if (step.value->type.is_literal()) step.value = as({}, step.value);
  step.type = step.value->type;
  if (!step.combiner.empty()) {
    require_real(*step.value);
    each_node(*step.value, [&](const Node& node) {
      if (node.kind == Kind::kVariable && tree_.variables[node.variable].pass == step.pass) {
        node.location.fail(fmt::format("{} is known only after its pass", node.text));
      }
    });
    tree_.passes = step.pass + 1;
    ++tree_.combined;
  }
  return add(step);
}

Expr TreeBuilder::as(const Type& type, const Expr& value) {
  if (value->type.is_literal() && type.kind == Type::Kind::kVector) {
    return make({.kind = Kind::kBroadcast, .operands = {value}, .type = type, .location = value->location});
  }
  check(value->location, fmt::format("{} is needed, not {}", type.name(), value->type.name()), [&](size_t i) {
    return value->type.kind == type.kind && (type.is_literal() || value->type.lanes[i] == type.lanes[i]);
  });
  return value;
}

Type TreeBuilder::common_type(const Node& node, const Node& a, const Node& b) {
  require_real(a);
  require_real(b);
  const auto rank = [](DType dtype) { return std::pair(is_float(dtype), size_of(dtype)); };
  if (a.type.is_literal() && b.type.is_literal())
    return rank(a.type.lanes[0]) < rank(b.type.lanes[0]) ? b.type : a.type;
  if (a.type.is_literal()) return common_type(node, b, a);

  check(node.location, fmt::format("{} meets {} of another type", a.type.name(), b.type.name()), [&](size_t i) {
    return b.type.is_literal() ? rank(b.type.lanes[i]) <= rank(a.type.lanes[i]) : a.type.lanes[i] == b.type.lanes[i];
  });
  return a.type;
}

Type TreeBuilder::type_of_operator(const Node& node) {
  const Node& first = *node.operands.front();
  const Node& last = *node.operands.back();
  const Type type = common_type(node, first, last);

  if (is_one_of(node.text, {"%", "&", "|", "^", "~", "<<", ">>"})) require_integers(type, node.location);
  if (!is_one_of(node.text, {"==", "!=", "<", "<=", ">", ">="})) return type;
  if (type.is_literal()) node.location.fail("a comparison needs a vector");
  return type.mask();
}

Type TreeBuilder::type_of_call(Node& node) {
  const Function* function = find_function(node.text);
  if (std::ranges::any_of(node.operands, is_complex_value)) {
    if (const Function* overload = find_function(fmt::format("complex_{}", node.text))) function = overload;
  }
  if (function == nullptr) node.location.fail(fmt::format("there is no function {}", node.text));
  node.text = function->name;
  const auto& [result, parameters, lanes] = function->prototype;
  if (parameters.size() != std::ssize(node.operands)) {
    node.location.fail(
        fmt::format("{} takes {} arguments, not {}", node.text, parameters.size(), node.operands.size()));
  }
  const Type any = any_type(*function, node);
  for (int i = 0; i < parameters.size(); ++i) {
    Expr& argument = node.operands[i];
    if (parameters[i] == TypeRule::kMask) {
      require_mask(*argument, {});
    } else {
      argument = as(type_for(parameters[i], any), argument);
    }
  }
  if (lanes == Lanes::kFloats) require_floats(any, node.location);
  if (lanes == Lanes::kIntegers) require_integers(any, node.location);
  tree_.gpu_lanes = std::min(tree_.gpu_lanes, function->gpu_lanes);
  return type_for(result, any);
}

Expr TreeBuilder::make(Node node) {
  std::vector<Expr>& operands = node.operands;
  switch (node.kind) {
    case Kind::kVariable:
    case Kind::kConstant:
    case Kind::kBroadcast:
      break;
    case Kind::kOperator:
      if (std::ranges::any_of(operands, is_complex_value)) return make(complex_operation(node));
      // OpenCL C cannot shift a scalar by a vector.
      if (is_one_of(node.text, {"<<", ">>"}) && !operands[1]->type.is_literal() && operands[0]->type.is_literal())
        operands[0] = as(operands[1]->type, operands[0]);
      node.type = type_of_operator(node);
      break;
    case Kind::kSelect:
      node.type = common_type(node, *operands[1], *operands[2]);
      if (node.type.is_literal()) node.type = {};
      require_mask(*operands[0], node.type);
      operands = {operands[0], as(node.type, operands[1]), as(node.type, operands[2])};
      break;
    case Kind::kPart:
      as({.kind = Type::Kind::kComplex}, operands[0]);
      node.type = {};
      break;
    case Kind::kCall:
      node.type = type_of_call(node);
      break;
    case Kind::kConversion:
      if (operands[0]->type.kind != Type::Kind::kVector) operands[0]->location.fail("a real vector is needed");
      break;
  }
  return std::make_shared<Node>(std::move(node));
}

Tree TreeBuilder::finish(const std::vector<Expr>& results) {
  for (const Expr& result : results) tree_.results.push_back(result->type.is_literal() ? as({}, result) : result);
  const auto first_combined = std::ranges::find(tree_.variables, 0, &Variable::pass) - tree_.variables.begin();
  bool is_early = true;
  for (const Expr& result : tree_.results) {
    each_node(*result, [&](const Node& node) { is_early = is_early && node.variable < first_combined; });
    if (is_early) ++tree_.early_results;
  }
  return std::move(tree_);
}

}  // namespace paddle_opencl::compute
