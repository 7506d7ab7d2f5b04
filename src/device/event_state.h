#pragma once

#include "device/device.h"
#include "device/process.h"
#include "device/stream.h"

namespace paddle_opencl {

// CL_COMPLETE, more while it is pending, or an error.
cl_int progress(const cl::Event& event);
// These two raise that error.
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
