#pragma once

#include "compute/gemm/problem.h"

namespace paddle_opencl::compute::gemm {

// `result` is kC or kPartial.
inline CpuRange cpu_range(const Range& range, int result = kC) {
  CpuRange made{.count = range.count, .rank = range.rank};
  std::ranges::copy(range.size, made.size);
  for (const int operand : {kA, kB, kC})
    std::ranges::copy(range.stride[operand == kC ? result : operand], made.stride[operand].along);
  return made;
}

}  // namespace paddle_opencl::compute::gemm
