#pragma once

#include <CL/cl.h>

namespace paddle_opencl {

class Device;

// As check(), for the status of work on a device. Drivers answer CL_OUT_OF_RESOURCES both when memory runs out late and
// when the device is gone, so this finds out which it is.
void check_work(Device& device, cl_int status, const char* action);

// Makes a driver that allocates lazily do so now, while Paddle's pool can still free memory and try again.
cl_int commit(Device& device, cl_mem buffer);

}  // namespace paddle_opencl
