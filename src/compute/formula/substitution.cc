#include "compute/formula/substitution.h"

#include "device/error.h"

namespace paddle_opencl::compute {

Substitution::Substitution(TreeBuilder& into, const Tree& from, const std::vector<Expr>& arguments, Steps steps)
    : into_(into), from_(from), steps_(steps), variables_(from.variables.size()) {
  require(from.passes == 0, "the formula '{}' is not elementwise", from.name);
  require(from.parameter_count == std::ssize(arguments), "the formula '{}' takes {} values, not {}", from.name,
          from.parameter_count, arguments.size());
  for (int i = 0; i < from.parameter_count; ++i) variables_[i] = into.as(from.variables[i].type, arguments[i]);
}

Expr Substitution::variable(int index) {
  if (!variables_[index]) {
    const Variable& step = from_.variables[index];
    const Expr value = (*this)(step.value);
    variables_[index] = steps_ == Steps::kNamed ? into_.define({.name = step.name, .value = value}) : value;
  }
  return variables_[index];
}

Expr Substitution::operator()(const Expr& node) {
  if (node->kind == Node::Kind::kVariable) return variable(node->variable);
  Node copy = *node;
  for (Expr& operand : copy.operands) operand = (*this)(operand);
  return into_.make(copy);
}

std::vector<Expr> copy_parameters(TreeBuilder& into, const Tree& from) {
  std::vector<Expr> parameters;
  for (const Variable& each : from.parameters()) parameters.push_back(into.parameter(each.name, each.type));
  return parameters;
}

}  // namespace paddle_opencl::compute
