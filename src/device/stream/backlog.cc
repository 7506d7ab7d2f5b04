#include "device/stream/backlog.h"

#include "device/device.h"
#include "device/diagnostics/counters.h"
#include "device/diagnostics/trace.h"
#include "device/program/builders.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

constexpr int64_t kMostBytes = 64 << 20;
// So that a loop without a read-back is held up for a few thousand commands only.
constexpr int64_t kBytesPerCommand = 16 << 10;

}  // namespace

bool Backlog::has_room(int64_t bytes) {
  if (!holds_any_) return false;
  bytes_ += bytes + kBytesPerCommand;
  if (bytes_ > kMostBytes) release();
  return holds_any_;
}

// A launch that checks indices reports to the thread that issues it, and a profile names the op that is running. Where
// a work-group may not fit, the op must hear of that.
bool Backlog::may_wait(const Launch& launch) const {
  const DeviceInfo& info = device_.info();
  return (info.runs_lone_items() || info.quirks.fits_any_group) && !info.quirks.lacks_locks &&
         info.capabilities.builders > 1 && !launch.arguments.fault_record() && !is_timing();
}

bool Backlog::takes(const Launch& launch) {
  Kernel& kernel = *launch.kernel;
  const bool is_ready = kernel.load();
  if (is_ready && !holds_any_) return false;
  if (is_ready && may_wait(launch) && kernel.fit().launchable) return has_room(0);
  // An op that needs the only new program builds it itself, and so raises its own errors.
  if (!is_ready && has_compiled_.exchange(true) && may_wait(launch)) {
    start_building(kernel);
    has_room(0);
    return true;
  }
  if (!is_ready) kernel.build();
  release();
  return false;
}

void Backlog::add(const Command& command) {
  const std::scoped_lock lock(mutex_);
  commands_.add(command);
  holds_any_ = true;
}

void Backlog::release() {
  if (!holds_any_) return;
  const std::scoped_lock lock(mutex_);
  finish_building();
  const CommandList released = std::exchange(commands_, {});
  for (const CommandList::Entry& entry : released.entries()) {
    try {
      run_(entry.command);
    } catch (const Error& error) {
      const std::string op = entry.operation < 0 ? "" : fmt::format("[{}] ", operations().at(entry.operation)->name);
      device_.defer(std::make_exception_ptr(
          Error(error.kind(), fmt::format("{}{}\nThe ops that were queued after it have not run. With {}=builders=1 "
                                          "the op itself raises this.",
                                          op, error.what(), kOverrideVariable))));
      break;
    }
  }
  bytes_ = 0;
  holds_any_ = false;  // only now may other threads pass
}

}  // namespace paddle_opencl
