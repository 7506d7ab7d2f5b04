#pragma once

#include <deque>

#include "device/memory.h"
#include "device/queue.h"

namespace paddle_opencl {

// Copies uploads aside, so that they need no wait.
class Staging {
 public:
  explicit Staging(Queue& queue) : queue_(queue) {}

  // It waits only if too much is set aside already.
  void upload(Location to, const void* from, int64_t bytes);
  // Frees what has arrived, and raises the error of what could not.
  void release();

 private:
  struct Staged {
    std::vector<std::byte> bytes;
    cl::Event written;
  };

  void release_locked();

  Queue& queue_;
  std::mutex mutex_;
  std::deque<Staged> staged_;
  int64_t bytes_ = 0;
};

}  // namespace paddle_opencl
