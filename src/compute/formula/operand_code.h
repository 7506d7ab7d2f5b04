#pragma once

#include "compute/formula/binding.h"
#include "compute/formula/emitter.h"

namespace paddle_opencl::compute {

// The loads and stores of a map or reduce program, on the macros of operands.cl.
class OperandCode {
 public:
  explicit OperandCode(const Signature& signature);

  const Emitter& emitter() const { return emitter_; }

  // The prelude, the formula's libraries and operands.cl.
  std::string preamble(int axes, int lane_axis) const;
  // Of the results from `first` up to `last`, those that have an output.
  std::vector<Expr> wanted(int first, int last) const;
  // Computes and stores those.
  std::string stores(int first, int last) const;

 private:
  const Signature& signature_;
  Emitter emitter_;
};

}  // namespace paddle_opencl::compute
