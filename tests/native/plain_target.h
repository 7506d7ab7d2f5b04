#pragma once

#include <vector>

#include "compute/core/target.h"
#include "device/device.h"

namespace paddle_opencl {

// Runs engines on the first visible device without Paddle. Each temporary is a buffer of its own, so that Oclgrind
// sees any overrun, and starts as NaN, so that reading it too early shows.
class PlainTarget : public compute::Target {
 public:
  PlainTarget() : Target(device_at(0).transfer_stream()) {}

 protected:
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    std::shared_ptr<void> block(paddle_opencl::allocate(stream().device(), bytes), deallocate);
    stream().fill(locate(block.get()), UINT8_MAX, bytes);
    return block;
  }
};

}  // namespace paddle_opencl
