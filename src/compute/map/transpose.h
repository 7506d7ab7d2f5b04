#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Copies through tiles, if the views are contiguous along different axes; otherwise returns false. They have one
// shape and one unsigned dtype.
bool copy_in_tiles(const Target& target, const View& from, const View& to);

}  // namespace paddle_opencl::compute
