#pragma once

#include <atomic>

#include "device/device.h"
#include "device/launch.h"
#include "device/trace.h"

namespace paddle_opencl {

cl::CommandQueue create_queue(Device& device);

// A stream's OpenCL queue. On a driver that wakes slowly, it holds launches back so that they start together.
class Queue {
 public:
  // The queue, for any work but a launch. What was held back starts, and nothing is held while this lasts.
  class Open {
   public:
    explicit Open(Queue& queue);
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open() { --queue_.openings_; }
    const cl::CommandQueue* operator->() const { return &queue_.handle_; }
    const cl::CommandQueue& operator*() const { return queue_.handle_; }

   private:
    Queue& queue_;
  };

  explicit Queue(Device& device) : device_(device), handle_(create_queue(device)) {}

  Device& device() const { return device_; }
  Open open() { return Open(*this); }
  // From now on others may put work into it unseen.
  cl_command_queue share();
  bool is_shared() const { return shared_; }

  // The kernel has its arguments.
  void enqueue(cl_kernel kernel, int64_t first_group, Grid grid);
  void flush() { check(handle_.flush(), "flush a stream"); }
  // An event for all that is in it so far.
  cl::Event mark();
  // What follows waits for the event.
  void barrier(const cl::Event& event, const char* action);

  // Of launches and other commands that use memory, once they are in the queue.
  int64_t count_command() { return ++commands_; }
  int64_t commands() const { return commands_; }

  Traced traced(Activity::Kind kind, int64_t bytes) const;
  void check(cl_int status, const char* action) const { health_.check_call(status, action); }
  void check_wait(cl_int status, const char* action);

 private:
  void release_held();

  Device& device_;
  Health& health_ = device_.health();
  cl::CommandQueue handle_;
  std::atomic<int64_t> commands_;
  std::atomic<int> openings_;
  std::atomic<bool> shared_;
  std::mutex mutex_;  // guards these two
  cl::UserEvent gate_;
  int held_ = 0;
};

}  // namespace paddle_opencl
