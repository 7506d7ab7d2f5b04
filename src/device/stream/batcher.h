#pragma once

#include <list>
#include <vector>

#include "device/device.h"
#include "device/stream/command.h"

namespace paddle_opencl {

// Fewer are not worth a table, nor a program.
inline constexpr size_t kFewestJobs = 4;
inline constexpr int kMostJobs = 32;

// How many launches with that many buffers each make one batch: their arguments must fit what every device accepts.
constexpr int batch_capacity(int buffers) {
  return std::min<int>((Arguments::kLimit - 16) / (buffers * sizeof(cl_mem) + sizeof(int32_t)), kMostJobs);
}

// Launches of one kernel as the jobs of one launch. It takes a table with each job's values, an int for each job with
// its first group, and each job's buffers.
struct Batch {
  Kernel* kernel;
  Grid grid;
  std::vector<std::byte> table;
  std::vector<int32_t> first_groups;
  std::vector<cl_mem> buffers;

  void pass_to(cl_kernel handle, cl_mem uploaded_table) const;
};

// Where commands go after batching: into a queue, or into a recording.
struct CommandSink {
  virtual ~CommandSink() = default;
  virtual void execute(const Launch& launch) = 0;
  virtual void execute(const Batch& batch) = 0;
  virtual void execute(const Upload& upload) = 0;
  virtual void execute(const Copy& copy) = 0;
  virtual void execute(const Fill& fill) = 0;
};

// A pass over commands. It holds back launches that do not depend on each other, so that those of one kernel become a
// batch.
class Batcher {
 public:
  explicit Batcher(CommandSink& sink) : sink_(sink) {}

  // Passes on or holds a launch, after all that it depends on.
  void submit(const Launch& launch);
  template <class Transfer>
  void submit(const Transfer& transfer) {
    release();
    sink_.execute(transfer);
  }
  // Passes on all that is held.
  void release();

 private:
  bool depends_on_held(const Launch& launch) const;
  void hold(const Launch& launch);
  void release_locked();
  void pass_on(const CommandList& jobs);

  CommandSink& sink_;
  std::atomic<bool> holds_any_;
  std::mutex mutex_;
  std::list<CommandList> held_;  // one for each kernel
};

}  // namespace paddle_opencl
