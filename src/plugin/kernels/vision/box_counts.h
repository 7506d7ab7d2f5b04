#pragma once

#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// Which of `count` images each box belongs to, from the number of boxes of each or else from their LoD. Numbers that do
// not add up are reported, and give -1.
Temporary images_of(const Context& ctx, int64_t count, In boxes, Maybe counts, DType dtype);

}  // namespace paddle_opencl::plugin
