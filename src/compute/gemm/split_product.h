#pragma once

#include "compute/core/target.h"
#include "compute/formula/formula.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// A product that is too small for a GPU unless its sums are split, and whose reader adds up the parts. That spares a
// launch at each step of a loop.
class SplitProduct {
 public:
  // For so many rows by weights [batch, depth, columns].
  SplitProduct(const Target& target, int64_t rows, const View& weights);

  void multiply(const View& x) const;
  // [batch, rows, columns], after an axis for the parts if there are several.
  View parts() const { return parts_.shape[0] > 1 ? View(parts_) : parts_.at(0, 0); }
  // As compute::map. The inputs from `first` to before `end` are views of parts(), and stand for their sums.
  void map(Formula formula, Operands inputs, int first, int end, Operands outputs) const;

 private:
  const Target& target_;
  View weights_;
  Temporary parts_;
};

}  // namespace paddle_opencl::compute
