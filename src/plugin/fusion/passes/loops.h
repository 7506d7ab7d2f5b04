#pragma once

#include "paddle/pir/include/core/block.h"

namespace paddle_opencl::plugin {

// When Paddle chooses kernels, it uploads a loop's condition, only to read it back. This takes those uploads out.
void keep_conditions_on_host(pir::Block& block);

}  // namespace paddle_opencl::plugin
