#pragma once

#include <string>
#include <vector>

#include "compute/core/dtype.h"
#include "compute/formula/formula.h"

namespace paddle_opencl::compute {

// The formulas' parameters: the gradient of a chain's result, its tensors, its numbers, and whether dropout kept an
// element.
struct ChainGradients {
  static constexpr int64_t kUnchanged = -1;

  Formula all;                // with a result for each tensor
  std::vector<Formula> each;  // with that one alone
  // For each tensor, the first one that has the same gradient, or kUnchanged if it is the gradient of the result.
  std::vector<int64_t> same_as;
};

// Elementwise ops that run as one formula. It names rows of the table of ops, so that no text from a model's file can
// reach a kernel's source.
struct OpChain {
  // An argument of a step is a tensor, a number or the result of an earlier step. Saved models hold these codes.
  enum Source : uint8_t { kTensor, kNumber, kStep, kSources };
  static int argument(Source source, size_t index) { return static_cast<int>(index) * kSources + source; }

  const std::vector<std::string>& steps;
  const std::vector<int>& arguments;  // of each step in turn
  size_t tensors;
  size_t numbers;

  // Of the result, if the last step names it.
  std::optional<DType> dtype() const;
  bool has_dropout() const;
  // A bit for each tensor from which what enters the dropout is computed.
  int tensors_before_dropout() const;

  // A formula from the tensors and then the numbers to the last step's result, or an empty one without steps.
  // Steps are rounded to the math type, and only the result to the tensors' dtype. With dropout it also takes a seed,
  // an offset and the element's number, and gives whether that was kept.
  Formula formula() const;
  const ChainGradients& gradients() const;
};

// How many arguments a step takes. Throws if there is no such op.
int arity_of(std::string_view step);

}  // namespace paddle_opencl::compute
