#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/formula/type.h"

namespace paddle_opencl::compute {

// A position in a formula's text.
struct SourceLocation {
  std::string_view text;
  size_t offset = 0;

  // The problem, above its line of the text with a caret.
  std::string describe(std::string_view problem) const;
  [[noreturn]] void fail(std::string_view problem) const;
};

struct Node;
using Expr = std::shared_ptr<const Node>;

struct Node {
  enum class Kind : uint8_t {
    kVariable,
    kConstant,   // a literal, or a name such as INFINITY
    kBroadcast,  // a literal in every lane
    kOperator,   // with one operand or two
    kSelect,     // mask ? a : b
    kPart,       // re or im
    kCall,
    kConversion,  // to the node's type

  };

  Kind kind = Kind::kConstant;
  std::string_view text;  // the constant, operator, part or function
  std::vector<Expr> operands;
  Type type;
  int variable = -1;
  SourceLocation location;
};

// A parameter, or a step's value. A step has its type's precision.
struct Variable {
  std::string_view name;
  Type type;
  Expr value;                 // none for a parameter
  std::string_view combiner;  // if it combines that value over a row; the values of one combiner are neighbours
  int pass = -1;              // in which it does
};

struct Tree {
  std::string_view text;            // where it was written
  std::string_view name = text;     // for messages
  std::vector<Variable> variables;  // the parameters, then the steps in order
  int parameter_count = 0;
  std::vector<Expr> results;
  int passes = 0;
  int combined = 0;                   // how many variables have a combiner
  int early_results = 0;              // how many of the first results need nothing from the first pass or after it
  int gpu_lanes = 16;                 // the least of its functions'
  ForEachMath<std::string> refusals;  // why T cannot be that type, if it cannot

  std::span<const Variable> parameters() const { return std::span(variables).first(parameter_count); }
  std::span<const Variable> steps() const { return std::span(variables).subspan(parameter_count); }
};

// A bit for each parameter that these read, by themselves or through steps that combine nothing.
uint32_t parameters_behind(const Tree& tree, std::span<const Expr> uses);

// Calls `visit` on a node and all below it. It does not enter the values of variables.
template <class Visit>
void each_node(const Node& node, const Visit& visit) {
  visit(node);
  for (const Expr& operand : node.operands) each_node(*operand, visit);
}

}  // namespace paddle_opencl::compute
