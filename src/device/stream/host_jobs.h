#pragma once

#include "device/stream/queue.h"
#include "device/stream/stream.h"
#include "device/stream/worker.h"

namespace paddle_opencl {

// Work on other threads that has a place in a stream, as collectives do. stream.h says what the two kinds promise.
class HostJobs {
 public:
  explicit HostJobs(Queue& queue) : queue_(queue) {}

  void run_in_order(HostJob job);
  void run_concurrently(Worker& thread, const BufferRange& range, bool writes, HostJob job);
  // The stream waits for an event, so later jobs must too.
  void also_await(const cl::Event& event);

 private:
  // The concurrent jobs since the last other command.
  struct Batch {
    struct Running {
      BufferRange range;
      bool writes;
      cl::Event done;
    };
    int64_t commands = -1;
    std::vector<cl::Event> after;
    std::vector<Running> running;
  };

  bool batch_is_open() const { return batch_.commands == queue_.commands() && !queue_.is_shared(); }
  // What follows in the stream waits for the event that this returns.
  cl::Event hand_over(Worker& thread, const std::vector<cl::Event>& awaited, HostJob job);

  Queue& queue_;
  std::mutex mutex_;
  cl::CommandQueue copies_;
  Batch batch_;
  std::optional<Worker> thread_;
};

}  // namespace paddle_opencl
