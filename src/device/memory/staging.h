#pragma once

#include <deque>

#include "device/memory/memory.h"
#include "device/memory/pinned.h"

namespace paddle_opencl {

// Copies between host and device. Uploads are set aside, so that they need no wait: large ones in pinned memory for a
// discrete GPU, and not at all for an idle device that shares the host's memory.
class Staging {
 public:
  explicit Staging(Queue& queue) : queue_(queue) {}

  // Waits only if too much is set aside already.
  void upload(Location to, const void* from, int64_t bytes);
  void download(void* to, Location from, int64_t bytes);
  // Waits for the whole queue, and raises the error of what could not arrive.
  void finish();

 private:
  struct Staged {
    std::vector<std::byte> bytes;
    cl::Event written;
  };

  void release_locked();
  bool goes_pinned(int64_t bytes) const;

  Queue& queue_;
  std::mutex mutex_;
  std::deque<Staged> staged_;
  int64_t bytes_ = 0;
  PinnedBlocks pinned_{queue_};
  std::atomic<int64_t> finished_commands_, finished_uses_;
};

}  // namespace paddle_opencl
