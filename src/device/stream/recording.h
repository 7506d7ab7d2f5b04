#pragma once

#include <map>
#include <memory>
#include <variant>

#include "device/diagnostics/counters.h"
#include "device/diagnostics/order.h"
#include "device/memory/memory.h"
#include "device/stream/batcher.h"

namespace paddle_opencl {

// A launch whose kernel has all its arguments but those that the stream supplies.
struct PreparedLaunch {
  cl::Kernel kernel;
  Grid grid;
  std::optional<cl_uint> fault_record, counters;  // their positions
};

// Launches, copies and fills that are kept to be issued many times. It keeps their buffers alive; that nothing else
// uses their ranges is for its owner to ensure.
class Recording final : CommandSink {
 public:
  using Redraw = std::function<PhiloxState(PhiloxState recorded)>;

  explicit Recording(Device& device) : device_(device) {}

  Device& device() const { return device_; }
  void add(Command command);

  // All that it touches, but for the constants that it holds itself.
  const std::vector<Access>& accesses() const { return commands_.accesses(); }
  // A line for each command, after batching.
  std::vector<std::string> describe();

  void play(Stream& stream, const Redraw& redraw);

 private:
  struct Run {
    PreparedLaunch launch;
    std::unique_ptr<Arguments> random;  // those of a launch that draws numbers
    int operation = OperationScope::current_id();
  };

  // Batches the commands that are new, and makes steps of them.
  void prepare();
  void execute(const Launch& launch) override;
  void execute(const Batch& batch) override;
  void execute(const Upload& upload) override;
  void execute(const Copy& copy) override { steps_.emplace_back(copy); }
  void execute(const Fill& fill) override { steps_.emplace_back(fill); }
  cl_mem constant(std::span<const std::byte> bytes);

  Device& device_;
  std::mutex mutex_;  // guards the rest
  CommandList commands_;
  std::vector<std::variant<Run, Copy, Fill>> steps_;
  size_t prepared_ = 0;  // how many of them are complete
  std::vector<cl::Buffer> constants_;
};

// Between start() and stop(), a device's streams pass their work to its recording, and do not run it.
class Recorder : public std::enable_shared_from_this<Recorder> {
 public:
  // Keeps a thread's work out of any recording.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();
  };

  explicit Recorder(Device& device) : recording_(device) {}
  virtual ~Recorder() = default;

  // That of the calling thread, or null.
  static std::shared_ptr<Recorder> active(const Device& device);
  void start(bool all_threads);
  void stop();
  Recording& recording() { return recording_; }
  // Called before work that no recording can hold, such as "a read-back". It must stop(), and may throw.
  virtual void interrupt(std::string_view work) = 0;

 private:
  Recording recording_;
};

}  // namespace paddle_opencl
