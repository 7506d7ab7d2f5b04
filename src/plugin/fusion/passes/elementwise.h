#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// An op as a row of the table of elementwise ops.
struct Elementwise {
  std::string formula;
  int tensors = 1;              // its first operands
  std::vector<double> numbers;  // the formula's other parameters
};

// Only for an op on floats of one dtype, none of which is changed in place. In training, a cast to or from float32 is
// one too.
std::optional<Elementwise> as_elementwise(const Graph& graph, Op op);

}  // namespace paddle_opencl::plugin
