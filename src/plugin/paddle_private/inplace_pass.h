#pragma once

#include "paddle/pir/include/core/block.h"

namespace paddle_opencl::plugin {

// Of a program whose kernels have been chosen.
bool uses_device(pir::Block& block);

// Paddle's `inplace_pass` lets a value's last reader overwrite it. It overlooks aliases and outputs, and takes two open
// sizes for equal. From now on, a program on one of our devices keeps only those of its changes that are shown to be
// safe.
void confine_in_place_pass();

}  // namespace paddle_opencl::plugin
