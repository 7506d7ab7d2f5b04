#pragma once

#include <atomic>

#include "device/device.h"
#include "device/diagnostics/trace.h"
#include "device/stream/launch.h"

namespace paddle_opencl {

// Without timestamps.
cl::CommandQueue create_queue(Device& device);

// A stream's OpenCL queue. On a driver that wakes slowly, it holds launches back so that they start together.
//
// With timestamps, Mesa 25.0 waits after every launch, and Panfrost on Linux 6.12 refuses the queue. So they come from
// a second queue, which is made when times are first asked for, and takes the work while that is traced.
class Queue {
 public:
  // The queue, for any work but a launch. What was held back starts, and nothing is held while this lasts.
  class Open {
   public:
    explicit Open(Queue& queue);
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open();
    const cl::CommandQueue* operator->() const { return handle_; }
    const cl::CommandQueue& operator*() const { return *handle_; }

   private:
    Queue& queue_;
    const cl::CommandQueue* handle_;
  };

  explicit Queue(Device& device) : device_(device), plain_(create_queue(device)) {}

  Device& device() const { return device_; }
  Open open() { return Open(*this); }
  // From now on others may put work into it unseen.
  cl_command_queue share();
  bool is_shared() const { return shared_; }

  // The kernel has its arguments.
  void enqueue(cl_kernel kernel, int64_t first_group, Grid grid);
  void flush() { check(current_.load()->flush(), "flush a stream"); }
  // An event for all that is in it so far.
  cl::Event mark();
  // An event that ends with a marker and has the time, or none if the device has no timestamps.
  cl::Event timestamp(const cl::Event& marker);
  // What follows waits for the event.
  void barrier(const cl::Event& event, const char* action);

  // Of launches and other commands that use memory, once they are in the queue.
  int64_t count_command() { return ++commands_; }
  int64_t commands() const { return commands_; }
  // Of launches and openings. While this stays the same, nothing comes into a queue that is not shared.
  int64_t uses() const { return uses_; }

  Traced traced(Activity::Kind kind, int64_t bytes) const;
  Traced traced(cl_kernel kernel, int64_t first_group, Grid grid) const;
  void check(cl_int status, const char* action) const { health_.check_call(status, action); }
  void check_wait(cl_int status, const char* action);

 private:
  // These need the lock.
  void release_held();
  bool has_timestamps();
  // The queue for the next command, which then follows all earlier ones.
  const cl::CommandQueue& begin_command();
  void end_command(const cl::CommandQueue& used);

  Device& device_;
  Health& health_ = device_.health();
  cl::CommandQueue plain_;
  std::atomic<const cl::CommandQueue*> current_ = &plain_;
  std::atomic<int64_t> commands_, uses_;
  std::atomic<bool> shared_;
  std::mutex mutex_;                       // guards the rest
  std::optional<cl::CommandQueue> timed_;  // null if the driver has refused it
  cl::UserEvent gate_;
  int held_ = 0;
  int64_t held_bytes_ = 0;
  int openings_ = 0;
};

}  // namespace paddle_opencl
