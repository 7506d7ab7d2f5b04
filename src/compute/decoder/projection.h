#pragma once

#include <variant>

#include "compute/decoder/panels.h"
#include "compute/gemm/quantized.h"

namespace paddle_opencl::compute {

struct Linear {
  std::variant<View, Quantized, Panels> weights;  // a view is [depth, columns], with any strides
  Output bias;

  int64_t columns() const;
  // In which the product reads its other factor.
  DType input_type() const;
};

// The linear layers of a decoder that read one input, with the steps around them. Their results lie side by side.
void project(const Target& target, const Projection& form, std::span<const Linear> layers, const View& y);

}  // namespace paddle_opencl::compute
