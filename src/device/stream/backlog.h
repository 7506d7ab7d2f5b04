#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "device/stream/command.h"

namespace paddle_opencl {

// The commands of a stream from a launch whose program is still being built. The host goes on meanwhile, and so finds
// the other programs that it will need. Any thread may use it.
class Backlog {
 public:
  // `run` gets the commands when they are released.
  Backlog(Device& device, std::function<void(const Command&)> run) : device_(device), run_(std::move(run)) {}

  // Whether a command must be added, in place of being run now.
  bool takes(const Launch& launch);
  bool takes(const Upload& upload) { return has_room(std::ssize(upload.bytes)); }
  template <class Transfer>
  bool takes(const Transfer& /*transfer*/) {
    return has_room(0);
  }
  void add(const Command& command);
  // Waits for the programs, and issues the commands. If one fails the rest are dropped, and the device's next
  // read-back says so.
  void release();
  // The host has waited for the stream.
  void note_wait() { has_compiled_ = false; }

 private:
  // Whether it holds commands, and can take one more with that many bytes of its own.
  bool has_room(int64_t bytes);

  bool may_wait(const Launch& launch) const;

  Device& device_;
  std::function<void(const Command&)> run_;
  std::atomic<bool> holds_any_;
  std::atomic<bool> has_compiled_;  // since the last wait

  std::atomic<int64_t> bytes_;
  std::mutex mutex_;
  CommandList commands_;
};

}  // namespace paddle_opencl
