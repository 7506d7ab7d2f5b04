#pragma once

struct C_DeviceInterface;

namespace paddle_opencl::plugin {

// Enough for any vector, and whole cache lines.
inline constexpr int kPoolAlignment = 256;

// The one that Paddle has last chosen in this thread.
int current_device();

void set_callbacks(C_DeviceInterface& table);

}  // namespace paddle_opencl::plugin
