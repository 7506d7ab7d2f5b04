#pragma once

#include <string>

namespace paddle_opencl::plugin {

// Paddle's own fallback loses what an op leaves unwritten or writes through a view, and hands device memory to some CPU
// kernels. So for each CPU kernel that has no match on the device, this registers one that runs it on host copies.
// Call it after all device kernels are registered. Returns a line for each: its name and its dtypes.
std::string add_fallbacks(bool warns);

}  // namespace paddle_opencl::plugin
