#include "compute/formula/emitter.h"

#include <set>

#include "compute/core/config.h"
#include "compute/formula/functions.h"
#include "compute/formula/library/maths.cl.h"

namespace paddle_opencl::compute {

using Kind = Node::Kind;

Emitter::Emitter(Formula formula, DType math, Load load) : tree_(formula.tree()), math_(math), load_(std::move(load)) {
  const std::string& refusal = tree_.refusals[index_of_math(math)];
  if (!refusal.empty()) fail(ErrorKind::kUnsupported, "in {}: {}", info(math).name, refusal);
}

std::string Emitter::libraries() const {
  std::set<std::string_view> needed;
  const auto add = [&](const Node& node) {
    if (node.kind != Kind::kCall) return;
    if (const std::string_view* library = find_function(node.text)->library) needed.insert(*library);
  };
  for (const Variable& each : tree_.variables) {
    if (each.value) each_node(*each.value, add);
    if (each.type.kind == Type::Kind::kComplex) add({.kind = Kind::kCall, .text = "complex_of"});
    if (each.type.kind == Type::Kind::kFaults) add({.kind = Kind::kCall, .text = "check_index"});
  }
  for (const Expr& result : tree_.results) each_node(*result, add);
  return fmt::format("{}{}", source::maths, fmt::join(needed, ""));
}

std::string Emitter::name(const Variable& variable) const {
  return fmt::format("{}_{}", variable.name, &variable - tree_.variables.data());
}

std::string Emitter::declaration(const Variable& variable) const {
  if (variable.type.kind == Type::Kind::kComplex) return "Complex " + name(variable);
  if (variable.type.kind == Type::Kind::kFaults) return "Faults " + name(variable);
  return fmt::format("VEC({}) {}", info(lanes_of(variable.type)).opencl, name(variable));
}

std::string Emitter::operand(const Node& node) const {
  return node.kind == Kind::kOperator || node.kind == Kind::kSelect ? "(" + expression(node) + ")" : expression(node);
}

std::string Emitter::expression(const Node& node) const {
  std::vector<std::string> parts;
  parts.reserve(node.operands.size());
  for (const Expr& each : node.operands) parts.push_back(node.kind == Kind::kCall ? expression(*each) : operand(*each));
  const std::string_view lanes = info(lanes_of(node.type)).opencl;
  switch (node.kind) {
    case Kind::kVariable:
      return name(tree_.variables[node.variable]);
    case Kind::kConstant:
      return std::string(node.text);
    case Kind::kBroadcast:
      return fmt::format("((VEC({0}))(({0}){1}))", lanes, parts[0]);
    case Kind::kOperator:
      return parts.size() == 1 ? fmt::format("{}{}", node.text, parts[0])
                               : fmt::format("{} {} {}", parts[0], node.text, parts[1]);
    case Kind::kSelect:
      return fmt::format("{} ? {} : {}", parts[0], parts[1], parts[2]);
    case Kind::kPart:
      return fmt::format("{}.{}", parts[0], node.text);
    case Kind::kCall: {
      if (node.text == "element") return load(node.operands[0]->variable, parts[1]);
      const std::string_view ours = lanes_of(node.type) == math_ ? find_function(node.text)->for_t : "";
      return fmt::format("{}({})", ours.empty() ? node.text : ours, fmt::join(parts, ", "));
    }
    case Kind::kConversion:
      break;
  }
  return fmt::format("CONVERT({}, {})", lanes, parts[0]);
}

std::string Emitter::load(int parameter, std::string_view keys) const {
  const Type& type = tree_.variables[parameter].type;
  const auto [code, dtype] = load_(parameter, keys);
  const bool takes_complex = type.kind == Type::Kind::kComplex;
  if (is_complex(dtype) && (!takes_complex || math_type(dtype) != math_)) {
    fail(ErrorKind::kUnsupported, "{} is not supported here", info(dtype).name);
  }
  if (is_complex(dtype) || type.kind == Type::Kind::kFaults) return code;
  const std::string real = converted(dtype, lanes_of(type), code);
  return takes_complex ? fmt::format("complex_real({})", real) : real;
}

std::string Emitter::loads(std::span<const Expr> uses) const {
  std::set<int> parameters;
  for (const Expr& use : uses) {
    each_node(*use, [&](const Node& node) {
      if (node.type.kind == Type::Kind::kTable) return;
      if (node.kind == Kind::kVariable && node.variable < tree_.parameter_count) parameters.insert(node.variable);
    });
  }
  std::string text;
  for (const int i : parameters) text += fmt::format("const {} = {}; ", declaration(tree_.variables[i]), load(i));
  return text;
}

std::string Emitter::body(std::vector<Expr> results) const {
  std::string steps;
  for (const Variable& step : tree_.steps()) {
    if (!step.combiner.empty()) step.value->location.fail(fmt::format("{} needs the reduce engine", step.combiner));
    steps += fmt::format("const {} = {}; ", declaration(step), expression(*step.value));
    results.push_back(step.value);
  }
  return loads(results) + steps;
}

void Emitter::require_storable(const Node& result, DType dtype) const {
  const Type::Kind kind = is_complex(dtype) ? Type::Kind::kComplex : Type::Kind::kVector;
  const bool is_stray_mask = result.type == Type{}.mask() && is_float(math_) && dtype != DType::kBool;
  if (result.type.kind != kind || is_stray_mask || (is_complex(dtype) && math_type(dtype) != math_)) {
    result.location.fail(
        fmt::format("the result is {}, and cannot be stored as {}", result.type.name(), info(dtype).name));
  }
}

}  // namespace paddle_opencl::compute
