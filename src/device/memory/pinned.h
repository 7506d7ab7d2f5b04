#pragma once

#include "device/memory/memory.h"
#include "device/stream/queue.h"

namespace paddle_opencl {

// Blocks of pinned host memory, through which large copies pass piece by piece. A discrete GPU reaches those by itself,
// at the full speed of its bus, while the host fills or empties the next.
class PinnedBlocks {
 public:
  explicit PinnedBlocks(Queue& queue) : queue_(queue) {}
  PinnedBlocks(const PinnedBlocks&) = delete;
  PinnedBlocks& operator=(const PinnedBlocks&) = delete;
  ~PinnedBlocks();

  // Waits only when all blocks are in use.
  void upload(Location to, const void* from, int64_t bytes);
  void download(void* to, Location from, int64_t bytes);

 private:
  static constexpr int64_t kBlockBytes = 1 << 20;
  static constexpr int64_t kBlocks = 16;

  // Waits for the last copy of that block.
  std::byte* when_free(int64_t block);

  Queue& queue_;
  std::mutex mutex_;
  cl::Buffer buffer_;
  std::byte* memory_ = nullptr;
  std::array<cl::Event, kBlocks> copies_;
  int64_t next_ = 0;
};

}  // namespace paddle_opencl
