#pragma once

#include <string>
#include <vector>

#include "compute/formula/formula.h"

namespace paddle_opencl::plugin {

// A chain of elementwise ops, as the attributes of a fused op. It names entries of the table of formulas, so that no
// text from a model's file can reach a kernel's source.
struct Recipe {
  enum Source : uint8_t { kTensor, kNumber, kStep, kSources };
  static int wire(Source source, size_t index) { return static_cast<int>(index) * kSources + source; }

  std::vector<std::string> steps;
  std::vector<int> wiring;  // the arguments of each step in turn
  std::vector<float> numbers;

  void multiply_by(float factor) {
    wiring.insert(wiring.end(), {wire(kStep, steps.size() - 1), wire(kNumber, numbers.size())});
    steps.emplace_back("multiply");
    numbers.push_back(factor);
  }
};

// Their parameters are the gradient of a chain's result, its tensors, its numbers, and whether dropout kept an element.
struct ChainGradients {
  static constexpr int64_t kGiven = -1;

  compute::Formula all;                // with a result for each tensor
  std::vector<compute::Formula> each;  // with that one alone
  std::vector<int64_t> kinds;          // equal for equal gradients; kGiven for those that are the result's
};

// What a recipe's formulas depend on.
struct Wiring {
  const std::vector<std::string>& steps;
  const std::vector<int>& wiring;
  size_t tensors;
  size_t numbers;

  bool drops() const;
  // A bit for each tensor from which what enters the dropout is computed.
  int tensors_before_dropout() const;
  // Its parameters are the tensors and then the numbers, and its result is the last step's. Without steps it is empty.
  // Steps are rounded to the math type, and only the result to the tensors' dtype. With dropout it also takes a seed,
  // an offset and the element's number, and gives whether that was kept.
  compute::Formula formula() const;
  const ChainGradients& gradients() const;
};

}  // namespace paddle_opencl::plugin
