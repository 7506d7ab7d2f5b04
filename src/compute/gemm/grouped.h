#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Runs of neighbouring rows that together are all of a matrix, such as the tokens of each expert.
struct RowGroups {
  View parts;  // dense int64 [groups, 2]: the first row, which is 0 for an empty group, and their number
  int64_t longest;
};

// Each is one product, however many groups there are. `out` is dense.

// Each group's rows of x [rows, k] times its own of `weights` [groups, k, n], into `out` [rows, n].
void multiply_groups(const Target& target, const RowGroups& groups, const View& x, const View& weights,
                     const View& out);
// The transpose of each group's rows of x [rows, m] times its rows of y [rows, n], into `out` [groups, m, n].
void sum_within_groups(const Target& target, const RowGroups& groups, const View& x, const View& y, const View& out);

}  // namespace paddle_opencl::compute
