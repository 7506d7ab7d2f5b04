#pragma once

#include "compute/gemm/problem.h"

namespace paddle_opencl::compute::gemm {

// The Range of problem.cl.
struct CpuRange {
  int64_t count, rank;
  std::array<int64_t, kRangeRank> size;
  std::array<std::array<int64_t, kRangeRank>, 3> stride;

  // `result` is kC or kPartial.
  explicit CpuRange(const Range& range, int result = kC)
      : count(range.count),
        rank(range.rank),
        size(range.size),
        stride{range.stride[kA], range.stride[kB], range.stride[result]} {}
};

}  // namespace paddle_opencl::compute::gemm
