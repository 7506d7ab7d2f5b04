#pragma once

#include <cstdint>

// The host's memory, in bytes.

namespace paddle_opencl {

int64_t total_system_memory();
// What this process can still take before Linux swaps or ends a process, also within a container's limit.
int64_t available_system_memory();

}  // namespace paddle_opencl
