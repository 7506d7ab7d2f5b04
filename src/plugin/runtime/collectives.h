#pragma once

struct C_DeviceInterface;

namespace paddle_opencl::plugin {

void set_collective_callbacks(C_DeviceInterface& table);

// When the process ends.
void leave_groups();

}  // namespace paddle_opencl::plugin
