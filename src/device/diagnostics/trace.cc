#include "device/diagnostics/trace.h"

#include <fmt/core.h>
#include <unistd.h>

#include <CL/opencl.hpp>
#include <chrono>
#include <mutex>
#include <utility>

#include "device/diagnostics/counters.h"

namespace paddle_opencl {
namespace {

struct Entry {
  Activity activity;
  cl::Event event;
  int operation;
  cl::Kernel kernel;  // which may be a recording's own, and end with it
};

struct Log {
  std::atomic<Tracing> tracing;
  std::mutex mutex;
  std::vector<Entry> entries;
};

Log& log() {
  static auto* log = new Log;
  return *log;
}

int64_t now() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace

void set_tracing(Tracing tracing) { log().tracing = tracing; }

bool is_timing() { return log().tracing == Tracing::kTimes; }

bool is_counting() { return log().tracing == Tracing::kCounts; }

std::vector<Activity> take_trace() {
  std::vector<Entry> entries;
  {
    const std::scoped_lock lock(log().mutex);
    entries.swap(log().entries);
  }
  const auto names = operations();
  std::vector<Activity> trace;
  for (auto& [activity, event, operation, kernel] : entries) {
    if (event() != nullptr && event.wait() != CL_SUCCESS) continue;
    cl_ulong queued = 0;
    if (event() != nullptr && event.getProfilingInfo(CL_PROFILING_COMMAND_QUEUED, &queued) == CL_SUCCESS) {
      // The device has a clock of its own, which meets the host's when a command is queued.
      const int64_t shift = activity.called - static_cast<int64_t>(queued);
      activity.started = shift + static_cast<int64_t>(event.getProfilingInfo<CL_PROFILING_COMMAND_START>());
      activity.ended = shift + static_cast<int64_t>(event.getProfilingInfo<CL_PROFILING_COMMAND_END>());
    }
    if (kernel() != nullptr) {
      activity.name = fmt::format("{}/{}", operation < 0 ? "opencl" : names.at(operation)->name,
                                  kernel.getInfo<CL_KERNEL_FUNCTION_NAME>());
    }
    trace.push_back(std::move(activity));
  }
  return trace;
}

Traced::Traced(Activity activity)
    : tracing_(log().tracing.load(std::memory_order_relaxed)), activity_(std::move(activity)) {
  if (tracing_ == Tracing::kTimes) activity_.called = now();
}

Traced::~Traced() {
  if (event_ == nullptr && tracing_ != Tracing::kCounts) return;
  activity_.returned = now();
  activity_.thread = gettid();
  const std::scoped_lock lock(log().mutex);
  const cl::Kernel kernel(activity_.kernel, true);
  log().entries.push_back({std::move(activity_), cl::Event(event_), OperationScope::current_id(), kernel});
}

void Traced::share(cl_event event) {
  if (tracing_ == Tracing::kTimes && clRetainEvent(event) == CL_SUCCESS) event_ = event;
}

}  // namespace paddle_opencl
