#pragma once

#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// Paddle's attributes on their way into tensors of any dtype, and small tensors on their way back.

void fill_with(const Context& ctx, const View& out, const Scalar& value);
// A 0-d tensor.
Temporary constant(const Context& ctx, const Scalar& value, DataType dtype);
// One value for each element.
void fill_with(const Context& ctx, const View& out, const std::vector<Scalar>& values);

// For tensors that hold sizes, scales or seeds. They wait, if the tensor is on the device.
std::vector<Scalar> read_scalars(const Context& ctx, In tensor);
std::vector<double> read_doubles(const Context& ctx, In tensor);

}  // namespace paddle_opencl::plugin
