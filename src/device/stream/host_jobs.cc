#include "device/stream/host_jobs.h"

#include "device/stream/event_state.h"

namespace paddle_opencl {
namespace {

bool overlap(const BufferRange& a, const BufferRange& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

bool is_done(const cl::Event& event) { return progress(event) == CL_COMPLETE; }

}  // namespace

cl::Event HostJobs::hand_over(Worker& thread, const std::vector<cl::Event>& awaited, HostJob job) {
  Device& device = queue_.device();
  if (copies_() == nullptr) copies_ = create_queue(device);
  cl_int status = CL_SUCCESS;
  cl::UserEvent done(device.context(), &status);
  queue_.check(status, "create an event");
  queue_.barrier(done, "wait for the host");
  thread.add([&device, copies = copies_, awaited, done, job = std::move(job)]() mutable {
    try {
      for (const cl::Event& event : awaited) wait_for(device, event);
      job(copies());
    } catch (...) {
      device.defer(std::current_exception());
    }
    done.setStatus(CL_COMPLETE);  // some drivers do not outlive an event that fails
  });
  return done;
}

void HostJobs::run_in_order(HostJob job) {
  const std::scoped_lock lock(mutex_);
  if (!thread_) thread_.emplace();
  hand_over(*thread_, {queue_.mark()}, std::move(job));
  queue_.count_command();
}

void HostJobs::run_concurrently(Worker& thread, const BufferRange& range, bool writes, HostJob job) {
  const std::scoped_lock lock(mutex_);
  if (!batch_is_open()) batch_ = {.commands = queue_.commands(), .after = {queue_.mark()}, .running = {}};
  std::erase_if(batch_.running, [](const Batch::Running& each) { return is_done(each.done); });
  std::vector<cl::Event> awaited = batch_.after;
  for (const Batch::Running& other : batch_.running) {
    if (overlap(range, other.range) && (writes || other.writes)) awaited.push_back(other.done);
  }
  batch_.running.push_back({range, writes, hand_over(thread, awaited, std::move(job))});
}

void HostJobs::also_await(const cl::Event& event) {
  const std::scoped_lock lock(mutex_);
  if (!batch_is_open()) return;
  std::erase_if(batch_.after, is_done);
  batch_.after.push_back(event);
}

}  // namespace paddle_opencl
