#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Rotary position embedding. The tables have a value for each feature that rotates, or `by_pair` for each two, and
// broadcast against the rest of x.
struct Rotation {
  View cosines, sines;
  int64_t blocks = 0;  // each pairs its first half with its second; with 0, neighbours are paired
  bool by_pair = false;
};

// Features beyond the tables' are copied. `transposed` gives the gradient.
void rotate(const Target& target, const Rotation& rotation, const View& x, const View& out, bool transposed = false);

// [cosines and sines, positions, features] for neighbours that rotate by position / base^(feature / features).
Temporary rotation_tables(const Target& target, DType dtype, int64_t positions, int64_t features, double base);

}  // namespace paddle_opencl::compute
