#include "device/memory/pinned.h"

#include <cstring>
#include <utility>

#include "device/stream/event_state.h"

namespace paddle_opencl {

PinnedBlocks::~PinnedBlocks() {
  if (memory_ != nullptr) queue_.open()->enqueueUnmapMemObject(buffer_, memory_);
}

std::byte* PinnedBlocks::when_free(int64_t block) {
  if (memory_ == nullptr) {
    cl_int status = CL_SUCCESS;
    buffer_ = cl::Buffer(queue_.device().context(), CL_MEM_ALLOC_HOST_PTR, kBlocks * kBlockBytes, nullptr, &status);
    queue_.check(status, "allocate pinned memory");
    memory_ = static_cast<std::byte*>(queue_.open()->enqueueMapBuffer(
        buffer_, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, kBlocks * kBlockBytes, nullptr, nullptr, &status));
    queue_.check_wait(status, "map pinned memory");
  }
  if (const cl::Event copy = std::exchange(copies_.at(block), {}); copy() != nullptr) wait_for(queue_.device(), copy);
  return memory_ + block * kBlockBytes;
}

void PinnedBlocks::upload(Location to, const void* from, int64_t bytes) {
  const Queue::Open queue = queue_.open();
  const std::scoped_lock lock(mutex_);
  for (int64_t done = 0; done < bytes; done += kBlockBytes, next_ = (next_ + 1) % kBlocks) {
    const int64_t piece = std::min(kBlockBytes, bytes - done);
    std::byte* block = when_free(next_);
    std::memcpy(block, static_cast<const std::byte*>(from) + done, piece);
    queue_.check(queue->enqueueWriteBuffer(cl::Buffer(to.buffer, true), CL_FALSE, to.offset + done, piece, block,
                                           nullptr, &copies_.at(next_)),
                 "copy to the device");
    queue_.traced(Activity::Kind::kUpload, piece).share(copies_.at(next_)());
    queue_.flush();
  }
}

void PinnedBlocks::download(void* to, Location from, int64_t bytes) {
  const Queue::Open queue = queue_.open();
  const std::scoped_lock lock(mutex_);
  const int64_t pieces = (bytes + kBlockBytes - 1) / kBlockBytes;
  const auto size_of = [&](int64_t piece) { return std::min(kBlockBytes, bytes - piece * kBlockBytes); };
  for (int64_t asked = 0, arrived = 0; arrived < pieces; ++arrived) {
    for (; asked < std::min(pieces, arrived + kBlocks); ++asked) {
      cl::Event& copy = copies_.at(asked % kBlocks);
      queue_.check(queue->enqueueReadBuffer(cl::Buffer(from.buffer, true), CL_FALSE, from.offset + asked * kBlockBytes,
                                            size_of(asked), when_free(asked % kBlocks), nullptr, &copy),
                   "copy from the device");
      queue_.traced(Activity::Kind::kDownload, size_of(asked)).share(copy());
    }
    queue_.flush();
    std::memcpy(static_cast<std::byte*>(to) + arrived * kBlockBytes, when_free(arrived % kBlocks), size_of(arrived));
  }
}

}  // namespace paddle_opencl
