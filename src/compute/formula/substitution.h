#pragma once

#include "compute/formula/builder.h"

namespace paddle_opencl::compute {

// Copies nodes of an elementwise tree into another, with expressions in place of its parameters.
class Substitution {
 public:
  enum class Steps : uint8_t { kNamed, kInlined };

  Substitution(TreeBuilder& into, const Tree& from, const std::vector<Expr>& arguments, Steps steps = Steps::kNamed);

  // A step is copied when it is first needed.
  Expr variable(int index);
  Expr operator()(const Expr& node);

 private:
  TreeBuilder& into_;
  const Tree& from_;
  Steps steps_;
  std::vector<Expr> variables_;
};

// Gives a new tree the parameters of another.
std::vector<Expr> copy_parameters(TreeBuilder& into, const Tree& from);

}  // namespace paddle_opencl::compute
