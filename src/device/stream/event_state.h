#pragma once

#include "device/device.h"
#include "device/diagnostics/order.h"
#include "device/process.h"
#include "device/stream/stream.h"

namespace paddle_opencl {

// These two raise the error of a command that failed.
bool complete(Device& device, const cl::Event& event);
void wait_for(Device& device, const cl::Event& event);

struct Event::State {
  struct Point {
    cl::Event marker;
    Device* device = nullptr;
    order::Clock clock;
    cl::Event timestamp;
  };

  std::mutex mutex;
  Point point;
  std::atomic<bool> is_timed;

  Point latest() {
    require_original_process();
    const std::scoped_lock lock(mutex);
    return point;
  }
};

}  // namespace paddle_opencl
