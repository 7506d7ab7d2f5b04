#pragma once

#include <CL/opencl.hpp>
#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "device/stream/launch.h"

namespace paddle_opencl {

// The commands of a stream from a launch whose program is still being built. The host goes on meanwhile, and so finds
// the other programs that it will need. Any thread may use it.
class Backlog {
 public:
  using Command = std::function<void()>;

  explicit Backlog(Device& device) : device_(device) {}

  // Whether a command must be added, in place of being issued now. That of an upload keeps `bytes`.
  bool takes(int64_t bytes = 0);
  bool takes(const Launch& launch);
  void add(std::initializer_list<cl_mem> buffers, Command command);
  void add(const Launch& launch, Command command);
  // Waits for the programs, and issues the commands. If one fails the rest are dropped, and the device's next
  // read-back says so.
  void release();
  // The host has waited for the stream.
  void note_wait() { has_compiled_ = false; }
  int64_t ever_held() const { return ever_held_; }

 private:
  struct Entry {
    Command command;
    std::vector<cl::Buffer> buffers;  // which must outlive it
    int operation;
  };

  bool may_wait(const Launch& launch) const;
  void add(std::vector<cl::Buffer> buffers, Command command);

  Device& device_;
  std::atomic<bool> holds_any_;
  std::atomic<bool> has_compiled_;  // since the last wait
  std::atomic<int64_t> ever_held_;
  std::atomic<int64_t> bytes_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace paddle_opencl
