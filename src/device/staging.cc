#include "device/staging.h"

namespace paddle_opencl {
namespace {

constexpr int64_t kMostBytes = 16 << 20;

}  // namespace

void Staging::upload(Location to, const void* from, int64_t bytes) {
  const Queue::Open queue = queue_.open();
  const std::scoped_lock lock(mutex_);
  release_locked();
  Traced traced = queue_.traced(Activity::Kind::kUpload, bytes);
  if (bytes_ + bytes > kMostBytes) {
    queue_.check_wait(
        clEnqueueWriteBuffer(queue->get(), to.buffer, CL_TRUE, to.offset, bytes, from, 0, nullptr, traced.event()),
        "copy to the device");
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

void Staging::release() {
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
