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
};

// Its parameters are the tensors and then the numbers, and its result is the last step's. Without steps it is empty.
// Steps are rounded to the math type, and only the result to the tensors' dtype.
compute::Formula formula_of(const std::vector<std::string>& steps, const std::vector<int>& wiring, size_t tensors,
                            size_t numbers);

}  // namespace paddle_opencl::plugin
