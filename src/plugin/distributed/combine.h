#pragma once

#include <span>
#include <vector>

#include "compute/core/dtype.h"

namespace paddle_opencl::plugin {

enum class Reduction : uint8_t { kSum, kAverage, kMax, kMin, kProduct };  // as C_CCLReduceOp

// Throws unless combine() takes them.
void check_reduction(Reduction how, compute::DType dtype);

// Combines the ranks' parts on the host, in their order, so that all get the same bits. 16-bit floats are rounded once.
// `result` may be one of the parts.
void combine(Reduction how, compute::DType dtype, const std::vector<const std::byte*>& parts,
             std::span<std::byte> result);

}  // namespace paddle_opencl::plugin
