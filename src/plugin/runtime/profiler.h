#pragma once

struct C_DeviceInterface;

namespace paddle_opencl::plugin {

void set_profiler_callbacks(C_DeviceInterface& table);

}  // namespace paddle_opencl::plugin
