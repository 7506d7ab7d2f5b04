#pragma once

#include <vector>

#include "compute/core/view.h"

namespace paddle_opencl::compute {

// Constant weights, while they are being prepared.
struct HostTensor {
  Dims shape;
  std::vector<float> values;
};

// Of at most four axes; missing ones are leading ones.
HostTensor permuted(const HostTensor& tensor, const Dims& order);

}  // namespace paddle_opencl::compute
