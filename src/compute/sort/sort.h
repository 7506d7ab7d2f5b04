#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Sorts each row of a dense uint64 matrix, which may come back in other memory. The bits below `low` already ascend
// along each row, as positions do, and those from `high` up are zero.
void sort_words(const Target& target, Temporary& words, int low, int high);

inline constexpr int64_t kMostSmallest = 128;
// The `count` smallest of each row of such a matrix in order, without sorting the rest. No word of a row repeats.
// It is for the CPU style.
Temporary smallest_words(const Target& target, Temporary words, int64_t count);

}  // namespace paddle_opencl::compute
