#pragma once

#include <CL/opencl.hpp>
#include <atomic>
#include <mutex>

namespace paddle_opencl {

// Tells what a driver's failure means. Drivers answer CL_OUT_OF_RESOURCES when memory runs out, when a launch hangs and
// when the device is gone.
class Health {
 public:
  // Sets aside what a probe needs while there is still memory for it.
  Health(int device, cl::Context context, cl_device_id id);

  // As check(), for a call that makes or queues something.
  void check_call(cl_int status, const char* action);
  // For a call that waits, whose failure may be that of any earlier command. Some drivers drop all that follows in that
  // queue, so it is probed itself if it is given.
  void check_wait(cl_int status, const char* action, cl_command_queue queue = nullptr);
  void require_device() const;

  // Makes a driver that allocates lazily do so now, while Paddle's pool can still free memory and try again.
  cl_int commit(cl_mem buffer);

 private:
  template <class Command>
  cl_int run_aside(const Command& command);
  cl_int probe(cl_command_queue queue) const;
  bool answers_aside();
  [[noreturn]] void give_up(cl_int status, const char* action);

  int device_;
  cl::Context context_;
  cl::Device id_;
  cl::Buffer word_;
  std::atomic<bool> lost_ = false;
  std::mutex mutex_;  // guards the queue
  cl::CommandQueue aside_;
};

// Waits for all that is in a queue. Unlike clFinish, it tells of commands that failed.
cl_int finish(const cl::CommandQueue& queue);

// CL_COMPLETE, more while it is pending, or an error.
cl_int progress(const cl::Event& event);

}  // namespace paddle_opencl
