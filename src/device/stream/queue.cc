#include "device/stream/queue.h"

#include <utility>

#include "device/process.h"

namespace paddle_opencl {
namespace {

constexpr int kMostHeld = 64;
// Launches that move more take long enough to be worth waking for.
constexpr int64_t kMostHeldBytes = 4 << 20;

// What comes into `later` from now on waits for what is in `earlier`. A failure shows at the next call.
void follow(const cl::CommandQueue& earlier, const cl::CommandQueue& later) {
  if (&earlier == &later) return;
  std::vector<cl::Event> marker(1);
  if (earlier.enqueueMarkerWithWaitList(nullptr, marker.data()) != CL_SUCCESS || earlier.flush() != CL_SUCCESS ||
      later.enqueueBarrierWithWaitList(&marker) != CL_SUCCESS) {
    earlier.finish();
  }
}

}  // namespace

cl::CommandQueue create_queue(Device& device) {
  cl_int status = CL_SUCCESS;
  cl::CommandQueue made(device.context(), cl::Device(device.info().id, true), 0, &status);
  device.health().check_call(status, "create a stream");
  return made;
}

Queue::Open::Open(Queue& queue) : queue_(queue) {
  require_original_process();
  const std::scoped_lock lock(queue.mutex_);
  queue.release_held();
  handle_ = &queue.begin_command();
  ++queue.openings_;
}

Queue::Open::~Open() {
  const std::scoped_lock lock(queue_.mutex_);
  queue_.end_command(*handle_);
  --queue_.openings_;
}

cl_command_queue Queue::share() {
  require_original_process();
  const std::scoped_lock lock(mutex_);
  release_held();
  follow(*current_.exchange(&plain_), plain_);
  shared_ = true;
  return plain_();
}

bool Queue::has_timestamps() {
  if (!timed_) timed_.emplace(device_.context(), cl::Device(device_.info().id, true), CL_QUEUE_PROFILING_ENABLE);
  return timed_->get() != nullptr;
}

const cl::CommandQueue& Queue::begin_command() {
  const cl::CommandQueue& wanted = is_timing() && has_timestamps() ? *timed_ : plain_;
  if (&wanted == current_ || (openings_ > 0 && !shared_)) return *current_;  // another thread may be about to use it
  release_held();
  follow(*current_, wanted);
  if (!shared_) current_ = &wanted;
  return wanted;
}

// Others know only the plain queue, and may use it at any time.
void Queue::end_command(const cl::CommandQueue& used) {
  if (shared_) follow(used, plain_);
  ++uses_;
}

void Queue::release_held() {
  if (std::exchange(held_, 0) > 0) gate_.setStatus(CL_COMPLETE);
}

void Queue::enqueue(cl_kernel kernel, int64_t first_group, Grid grid) {
  const size_t group_size = grid.group_size;
  const size_t offset = first_group;  // see group_id() in prelude.cl
  const size_t items = grid.groups * group_size;
  const std::scoped_lock lock(mutex_);
  const cl::CommandQueue& queue = begin_command();
  const bool holds = device_.info().quirks.wakes_slowly && openings_ == 0 && !shared_;
  const bool first = holds && held_ == 0;
  cl_int status = CL_SUCCESS;
  if (first) gate_ = cl::UserEvent(device_.context(), &status);
  check(status, "launch a kernel");
  check(clEnqueueNDRangeKernel(queue(), kernel, 1, offset > 0 ? &offset : nullptr, &items, &group_size, first ? 1 : 0,
                               first ? &gate_() : nullptr, traced(kernel, first_group, grid).event()),
        "launch a kernel");
  end_command(queue);
  held_bytes_ = (first ? 0 : held_bytes_) + grid.bytes;
  if (!holds || ++held_ == kMostHeld || held_bytes_ > kMostHeldBytes) release_held();
}

cl::Event Queue::mark() {
  cl::Event marker;
  const Open queue = open();
  check(queue->enqueueMarkerWithWaitList(nullptr, &marker), "record an event");
  check(queue->flush(), "flush a stream");
  return marker;
}

cl::Event Queue::timestamp(const cl::Event& marker) {
  const std::scoped_lock lock(mutex_);
  if (!has_timestamps()) return {};
  const std::vector<cl::Event> awaited{marker};
  cl::Event stamp;
  check(timed_->enqueueMarkerWithWaitList(&awaited, &stamp), "record an event");
  check(timed_->flush(), "flush a stream");
  return stamp;
}

void Queue::barrier(const cl::Event& event, const char* action) {
  const std::vector<cl::Event> events{event};
  check(open()->enqueueBarrierWithWaitList(&events), action);
}

Traced Queue::traced(Activity::Kind kind, int64_t bytes) const {
  return Traced({.kind = kind, .device = device_.index(), .queue = plain_(), .bytes = bytes});
}

Traced Queue::traced(cl_kernel kernel, int64_t first_group, Grid grid) const {
  return Traced({.device = device_.index(),
                 .queue = plain_(),
                 .kernel = kernel,
                 .first_group = first_group,
                 .groups = grid.groups,
                 .group_size = grid.group_size,
                 .bytes = grid.bytes});
}

void Queue::check_wait(cl_int status, const char* action) {
  if (status != CL_SUCCESS) health_.check_wait(status, action, open()->get());
}

}  // namespace paddle_opencl
