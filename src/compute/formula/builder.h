#pragma once

#include "compute/formula/tree.h"

namespace paddle_opencl::compute {

// Makes a tree, and gives each node its type by the rules of OpenCL C. What is wrong only for some T is kept among the
// tree's refusals; once no T is left, it throws.
class TreeBuilder {
 public:
  explicit TreeBuilder(std::string_view text) { tree_.name = tree_.text = text; }

  // All parameters come before the first step.
  Expr parameter(std::string_view name, const Type& type);
  // A literal becomes T.
  Expr define(Variable step);
  // Constants, broadcasts and conversions come with their type.
  Expr make(Node node);
  // `value`, which must have that type or be a literal.
  Expr as(const Type& type, const Expr& value);
  void require_floats(const Type& type, const SourceLocation& location);

  const Tree& tree() const { return tree_; }
  Tree finish(const std::vector<Expr>& results);

 private:
  Expr add(const Variable& variable);
  Type type_of_operator(const Node& node);
  Type type_of_call(Node& node);
  Type common_type(const Node& node, const Node& a, const Node& b);
  void require_integers(const Type& type, const SourceLocation& location);
  void require_mask(const Node& mask, const Type& chosen);
  // `holds` gets the position of each T in kMathTypes.
  template <class Holds>
  void check(const SourceLocation& location, const std::string& problem, const Holds& holds);

  Tree tree_;
};

}  // namespace paddle_opencl::compute
