#pragma once

struct C_DeviceInterface;

namespace paddle_opencl::plugin {

// Enough for any vector, and whole cache lines.
inline constexpr int kPoolAlignment = 256;

void set_callbacks(C_DeviceInterface& table);

}  // namespace paddle_opencl::plugin
