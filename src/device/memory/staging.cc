#include "device/memory/staging.h"

namespace paddle_opencl {
namespace {

constexpr int64_t kMostBytes = 16 << 20;
// Below this, a copy on the host costs less than another call of the driver.
constexpr int64_t kLarge = 256 << 10;

}  // namespace

bool Staging::goes_pinned(int64_t bytes) const {
  const DeviceInfo& device = queue_.device().info();
  return bytes >= kLarge && device.kind == DeviceKind::kDiscreteGpu && !device.quirks.scans_all_buffers;
}

void Staging::upload(Location to, const void* from, int64_t bytes) {
  if (goes_pinned(bytes)) {
    pinned_.upload(to, from, bytes);
    return;
  }
  const bool idle = finished_commands_ == queue_.commands() && !queue_.is_shared();
  const Queue::Open queue = queue_.open();
  const std::scoped_lock lock(mutex_);
  release_locked();
  Traced traced = queue_.traced(Activity::Kind::kUpload, bytes);
  if (bytes_ + bytes > kMostBytes || (idle && bytes >= kLarge)) {
    queue_.check_wait(
        clEnqueueWriteBuffer(queue->get(), to.buffer, CL_TRUE, to.offset, bytes, from, 0, nullptr, traced.event()),
        "copy to the device");
    if (idle) ++finished_commands_;
    return;
  }
  const auto* source = static_cast<const std::byte*>(from);
  Staged copy{.bytes = {source, source + bytes}, .written = {}};
  queue_.check(queue->enqueueWriteBuffer(cl::Buffer(to.buffer, true), CL_FALSE, to.offset, bytes, copy.bytes.data(),
                                         nullptr, &copy.written),
               "copy to the device");
  traced.share(copy.written());
  staged_.push_back(std::move(copy));
  bytes_ += bytes;
}

void Staging::download(void* to, Location from, int64_t bytes) {
  const int64_t commands = queue_.commands(), uses = queue_.uses();
  if (goes_pinned(bytes)) {
    pinned_.download(to, from, bytes);
  } else {
    Traced traced = queue_.traced(Activity::Kind::kDownload, bytes);
    cl::Event read;
    queue_.check_wait(
        clEnqueueReadBuffer(queue_.open()->get(), from.buffer, CL_TRUE, from.offset, bytes, to, 0, nullptr, &read()),
        "copy from the device");
    traced.share(read());
    // No other wait follows, and some drivers tell only in an event that earlier work has failed.
    queue_.check_wait(std::min(progress(read), CL_SUCCESS), "run queued work");
  }
  finished_commands_ = commands;
  finished_uses_ = uses + 1;
}

void Staging::finish() {
  const int64_t commands = queue_.commands(), uses = queue_.uses();
  if (uses != finished_uses_ || queue_.is_shared()) {
    queue_.check_wait(paddle_opencl::finish(*queue_.open()), "run queued work");
    finished_uses_ = uses + 1;
  }
  finished_commands_ = commands;
  const std::scoped_lock lock(mutex_);
  release_locked();
}

void Staging::release_locked() {
  while (!staged_.empty()) {
    const cl_int state = progress(staged_.front().written);
    if (state > CL_COMPLETE) return;
    bytes_ -= std::ssize(staged_.front().bytes);
    staged_.pop_front();
    queue_.check_wait(state, "copy to the device");
  }
}

}  // namespace paddle_opencl
