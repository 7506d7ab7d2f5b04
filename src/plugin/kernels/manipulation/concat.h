#pragma once

#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

void concat(const Context& ctx, Ins tensors, const Scalar& along, Out out);
void stack(const Context& ctx, Ins tensors, int axis, Out out);

}  // namespace paddle_opencl::plugin
