#include "device/stream/event_state.h"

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
  const auto [marker, device, clock, timestamp] = state_->latest();
  const bool is_reached = device == nullptr || complete(*device, marker);
  if (is_reached) order::note_host_wait(clock);
  return is_reached;
}

void Event::synchronize() const {
  const auto [marker, device, clock, timestamp] = state_->latest();
  if (device != nullptr) wait_for(*device, marker);
  order::note_host_wait(clock);
}

void Event::keep_time() { state_->is_timed = true; }

double Event::milliseconds_until(const Event& later) const {
  const State::Point start = state_->latest(), end = later.state_->latest();
  require(start.device != nullptr && start.device == end.device, "both events must have been recorded, on one device");
  synchronize();
  later.synchronize();
  const auto time = [](const State::Point& point) {
    const cl::Event& stamp = point.timestamp;
    if (stamp() != nullptr) wait_for(*point.device, stamp);
    cl_ulong ended = 0;
    if (stamp() == nullptr || stamp.getProfilingInfo(CL_PROFILING_COMMAND_END, &ended) != CL_SUCCESS)
      fail(ErrorKind::kUnsupported, "the driver of opencl:{} has no timestamps", point.device->index());
    return static_cast<int64_t>(ended);
  };
  return static_cast<double>(time(end) - time(start)) / 1e6;
}

}  // namespace paddle_opencl
