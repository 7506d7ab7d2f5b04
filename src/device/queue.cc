#include "device/queue.h"

#include <utility>

#include "device/process.h"

namespace paddle_opencl {
namespace {

constexpr int kMostHeld = 64;

}  // namespace

cl::CommandQueue create_queue(Device& device) {
  cl_int status = CL_SUCCESS;
  cl::CommandQueue made(device.context(), cl::Device(device.info().id, true), CL_QUEUE_PROFILING_ENABLE, &status);
  device.health().check_call(status, "create a stream");
  return made;
}

Queue::Open::Open(Queue& queue) : queue_(queue) {
  require_original_process();
  const std::scoped_lock lock(queue.mutex_);
  ++queue.openings_;
  queue.release_held();
}

cl_command_queue Queue::share() {
  const Open queue = open();
  shared_ = true;
  return queue->get();
}

void Queue::release_held() {
  if (std::exchange(held_, 0) > 0) gate_.setStatus(CL_COMPLETE);
}

void Queue::enqueue(cl_kernel kernel, int64_t first_group, Grid grid) {
  const size_t group_size = grid.group_size;
  const size_t offset = first_group;  // see group_id() in prelude.cl
  const size_t items = grid.groups * group_size;
  const std::scoped_lock lock(mutex_);
  const bool holds = device_.info().quirks.wakes_slowly && openings_ == 0 && !shared_;
  const bool first = holds && held_ == 0;
  cl_int status = CL_SUCCESS;
  if (first) gate_ = cl::UserEvent(device_.context(), &status);
  check(status, "launch a kernel");
  check(clEnqueueNDRangeKernel(handle_(), kernel, 1, offset > 0 ? &offset : nullptr, &items, &group_size, first ? 1 : 0,
                               first ? &gate_() : nullptr,
                               Traced({.device = device_.index(),
                                       .queue = handle_(),
                                       .kernel = kernel,
                                       .amount = grid.groups,
                                       .group_size = grid.group_size})
                                   .event()),
        "launch a kernel");
  if (!holds || ++held_ == kMostHeld) release_held();
}

cl::Event Queue::mark() {
  cl::Event marker;
  check(open()->enqueueMarkerWithWaitList(nullptr, &marker), "record an event");
  check(open()->flush(), "flush a stream");
  return marker;
}

void Queue::barrier(const cl::Event& event, const char* action) {
  const std::vector<cl::Event> events{event};
  check(open()->enqueueBarrierWithWaitList(&events), action);
}

Traced Queue::traced(Activity::Kind kind, int64_t bytes) const {
  return Traced({.kind = kind, .device = device_.index(), .queue = handle_(), .amount = bytes});
}

void Queue::check_wait(cl_int status, const char* action) {
  if (status != CL_SUCCESS) health_.check_wait(status, action, open()->get());
}

}  // namespace paddle_opencl
