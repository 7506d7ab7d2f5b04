#pragma once

#include "paddle/phi/backends/device_ext.h"

namespace paddle_opencl::plugin {

// What `CUDAGraph` calls.
void set_graph_callbacks(C_DeviceInterface& table);

}  // namespace paddle_opencl::plugin
