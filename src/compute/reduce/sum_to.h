#pragma once

#include <string>

#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

// A formula with one result and no steps, and its sum. Like any formula it must last as long as the process.
class Term {
 public:
  explicit Term(Formula formula);
  Formula plain() const { return plain_; }
  Formula summed() const { return summed_; }

 private:
  Formula plain_;
  std::string summed_;
};

// Undoes broadcasting, as gradients must: sums over the axes along which `to` would broadcast to the first input.
void sum_to(const Target& target, const Term& term, const Operands& inputs, const View& to);
void sum_to(const Target& target, const View& from, const View& to);

}  // namespace paddle_opencl::compute
