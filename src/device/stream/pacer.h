#pragma once

#include "device/stream/queue.h"

namespace paddle_opencl {

// Keeps the device fed, a launch short enough for watchdogs, and the host from running far ahead.
class Pacer {
 public:
  explicit Pacer(Queue& queue) : queue_(queue) {}

  // In as many parts as its work needs. The kernel has its arguments.
  void enqueue(cl_kernel kernel, Grid grid);
  // After a launch or a copy. It may wait for the device.
  void pace();

 private:
  // The host runs at most two checkpoints ahead of the device.
  static constexpr int64_t kClosestCheckpoints = 16;
  static constexpr int64_t kFarthestCheckpoints = 256;

  Queue& queue_;
  std::atomic<int64_t> next_checkpoint_ = kClosestCheckpoints;
  std::mutex mutex_;  // guards these two
  cl::Event checkpoint_;
  int64_t spacing_ = kClosestCheckpoints;
};

}  // namespace paddle_opencl
