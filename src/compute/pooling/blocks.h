#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The commonest pooling and resizing, in whole vectors: between dense images of floats, one a whole multiple of the
// other.

bool are_blocks(const View& small, const View& large);
// Each box's sum, over the divisor.
void shrink_blocks(const Target& target, const View& large, double divisor, const View& small);
// Each element over the divisor, throughout its box.
void repeat_blocks(const Target& target, const View& small, double divisor, const View& large);

}  // namespace paddle_opencl::compute
