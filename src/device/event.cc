#include "device/event_state.h"

namespace paddle_opencl {

bool complete(Device& device, const cl::Event& event) {
  const cl_int state = progress(event);
  device.health().check_wait(std::min(state, 0), "run queued work");
  return state == CL_COMPLETE;
}

void wait_for(Device& device, const cl::Event& event) {
  const cl_int status = event.wait();
  // The event knows why it failed.
  device.health().check_wait(status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST ? progress(event) : status,
                             "run queued work");
}

Event::Event() : state_(std::make_unique<State>()) {}
Event::~Event() = default;

bool Event::reached() const {
  const auto [marker, device] = state_->latest();
  return device == nullptr || complete(*device, marker);
}

void Event::synchronize() const {
  if (const auto [marker, device] = state_->latest(); device != nullptr) wait_for(*device, marker);
}

double Event::milliseconds_until(const Event& later) const {
  const auto [start, device] = state_->latest();
  const auto [end, later_device] = later.state_->latest();
  require(device != nullptr && device == later_device, "both events must have been recorded, on one device");
  wait_for(*device, start);
  wait_for(*device, end);
  const auto time = [](const cl::Event& marker) {
    return static_cast<int64_t>(marker.getProfilingInfo<CL_PROFILING_COMMAND_END>());
  };
  return static_cast<double>(time(end) - time(start)) / 1e6;
}

}  // namespace paddle_opencl
