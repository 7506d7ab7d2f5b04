#pragma once

#include "device/program/kernel.h"

// Threads that build programs side by side. They keep no errors: whoever needs a kernel that failed builds it again.

namespace paddle_opencl {

void start_building(Kernel& kernel);
// Helps with the programs that have been started, until all are done.
void finish_building();

}  // namespace paddle_opencl
