#pragma once

#include <string>

#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// Paddle's own fallback loses what an op leaves unwritten or writes through a view, and hands device memory to some CPU
// kernels. So for each CPU kernel that has no match on the device, this registers one that runs it on host copies.
// Call it after all device kernels are registered. Returns a line for each: its name and its dtypes.
std::string add_fallbacks();

// The same fallback for a kernel that we have, as a function with its signature.
void* fallback_function(const std::string& op, DataType dtype);

// For the cases that one of our kernels leaves to Paddle's CPU. `Args` are exactly its parameters.
template <class... Args>
void fall_back(const Context& ctx, const std::string& op, DataType dtype, std::type_identity_t<Args>... args) {
  reinterpret_cast<void (*)(const phi::DeviceContext&, Args...)>(fallback_function(op, dtype))(ctx.paddle(), args...);
}

}  // namespace paddle_opencl::plugin
