#pragma once

#include "device/device.h"
#include "device/process.h"
#include "device/stream.h"

namespace paddle_opencl {

// These two raise the error of a command that failed.
bool complete(Device& device, const cl::Event& event);
void wait_for(Device& device, const cl::Event& event);

struct Event::State {
  std::mutex mutex;
  cl::Event marker;
  Device* device = nullptr;

  std::pair<cl::Event, Device*> latest() {
    require_original_process();
    const std::scoped_lock lock(mutex);
    return {marker, device};
  }
};

}  // namespace paddle_opencl
