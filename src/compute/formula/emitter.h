#pragma once

#include <functional>

#include "compute/formula/formula.h"
#include "compute/formula/tree.h"

namespace paddle_opencl::compute {

// Writes a formula as OpenCL C, for one T. The map and reduce engines and epilogues differ only in how they load.
class Emitter {
 public:
  // An expression for a parameter's operand. Its dtype is a math type or a complex one.
  struct Loaded {
    std::string code;
    DType dtype;
  };
  // Only a table has `keys`, an expression for the elements that are wanted.
  using Load = std::function<Loaded(int parameter, std::string_view keys)>;

  // Throws if the formula does not suit that T.
  Emitter(Formula formula, DType math, Load load);

  const Tree& tree() const { return tree_; }
  DType lanes_of(const Type& type) const { return type.lanes_for(math_); }

  // What the formula calls. It follows the prelude.
  std::string libraries() const;
  // A name that clashes with no other variable's, nor with a function's.
  std::string name(const Variable& variable) const;
  std::string declaration(const Variable& variable) const;
  std::string expression(const Node& node) const;
  // Defines the parameters that these use.
  std::string loads(std::span<const Expr> uses) const;
  // For an elementwise formula: the loads and the steps, after which `results` can be computed.
  std::string body(std::vector<Expr> results) const;
  // Throws unless a result can be stored as `dtype`.
  void require_storable(const Node& result, DType dtype) const;

 private:
  std::string load(int parameter, std::string_view keys = "") const;
  std::string operand(const Node& node) const;

  const Tree& tree_;
  DType math_;
  Load load_;
};

}  // namespace paddle_opencl::compute
