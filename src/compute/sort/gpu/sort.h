#pragma once

#include "compute/core/target.h"

// Sorting in the GPU style.
namespace paddle_opencl::compute::gpu {

// Whether the device has that style, and groups that are large enough for the functions below.
bool can_sort(const Capabilities& device);

// As compute::sort_words, for rows of fewer than 2^32.
void sort_words(const Target& target, Temporary& words, int low, int high);

// The first elements in order of each row of x, as many as `positions` has columns. All are dense matrices that are not
// empty, and an element of x has 32 bits at most.
void sort_values(const Target& target, const View& x, bool descending, const Output& sorted, const View& positions);

}  // namespace paddle_opencl::compute::gpu
