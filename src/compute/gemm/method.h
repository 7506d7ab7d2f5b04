#pragma once

#include "compute/core/config.h"
#include "compute/gemm/problem.h"

namespace paddle_opencl::compute::gemm {

// A GPU work-group keeps m x n sums, and takes k of their terms at a time. A work-item has item_m x item_n of them.
struct Tile {
  int m = 0, n = 0, k = 0, item_m = 0, item_n = 0;

  constexpr int group() const { return m / item_m * (n / item_n); }
  friend auto operator<=>(const Tile&, const Tile&) = default;
};

struct Plan {
  Tile tile;
  // A work-group takes share_m x share_n of c and share_k of the sum. Each split of k has its own copy of c.
  int64_t share_m = 0, share_n = 0, share_k = 0;
  int64_t block_m = 0, block_k = 0;  // what the CPU style packs at a time
  bool finishes = true;              // whether the kernel can write c itself, if k is not split
  double cost = 0;

  int64_t splits(const Problem& problem) const { return ceil_div(problem.k.count, share_k); }
  bool writes_c(const Problem& problem) const { return finishes && share_k >= problem.k.count; }
  int64_t groups(const Problem& problem) const {
    return problem.batch.count * problem.phase_count() * ceil_div(problem.m.count, share_m) *
           ceil_div(problem.n.count, share_n) * splits(problem);
  }
  DType output(const Problem& problem) const { return writes_c(problem) ? problem.c.dtype : problem.math(); }
};

// The same work with k in ever more splits.
inline constexpr int kMostPlans = 16;
using Plans = FixedVector<Plan, kMostPlans>;

// A kind of kernel. If a plan does not write c, `result` is the partial sums [splits, c's size], times alpha.
struct Method {
  Plans (*plans)(const Capabilities& device, const Problem& problem, const Tile& tile);  // none if it does not apply
  Kernel& (*kernel)(const Target& target, const Problem& problem, const Plan& plan);
  void (*launch)(const Target& target, const Problem& problem, const Plan& plan, const View& result);
};

extern const Method kCpuBlocks, kCpuFewRows, kTiles, kMatrixUnits, kFewRows;

// The size of the pieces when `total` is cut as evenly as can be into `parts` multiples of `unit`.
inline int64_t share_of(int64_t total, int64_t parts, int64_t unit) { return round_up(ceil_div(total, parts), unit); }

// Adds the kernels' buffers: of a, b and the result.
void add_matrices(Arguments& arguments, const Problem& problem, const View& result);
// Of those, without the gaps in a part of a larger matrix.
int64_t bytes_of(const Problem& problem, const View& result);
// Adds their RAGGED_PARAMETERS, if the problem has any.
void add_parts(Arguments& arguments, const Problem& problem);
// Adds the kernels' `S alpha, S beta`.
void add_scaling(Arguments& arguments, const Problem& problem, const Plan& plan);

}  // namespace paddle_opencl::compute::gemm
