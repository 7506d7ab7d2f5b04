#pragma once

#include <CL/cl.h>

#include <cstdint>

namespace paddle_opencl {

class Device;

// Paddle does arithmetic on device pointers, and OpenCL 1.2 has none. So each buffer owns a range of unreadable host
// addresses, and any address in that range maps back to the buffer and an offset.
struct Location {
  cl_mem buffer = nullptr;
  int64_t offset = 0;  // in bytes
  int device = 0;
};

// Null when the device is full. A size above the per-buffer limit throws, as freeing memory would not help.
void* allocate(Device& device, int64_t bytes);
// Queued work keeps the buffer alive.
void deallocate(void* address);
int64_t allocated_bytes(const Device& device);

// Throws unless `bytes` bytes from `address` lie in one buffer.
Location locate(const void* address, int64_t bytes = 0);

}  // namespace paddle_opencl
