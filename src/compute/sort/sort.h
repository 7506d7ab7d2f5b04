#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Sorts each row of a dense uint64 matrix, which may come back in other memory. The bits below `low` already ascend
// along each row, as positions do, and those from `high` up are zero.
void sort_words(const Target& target, Temporary& words, int low, int high);

}  // namespace paddle_opencl::compute
