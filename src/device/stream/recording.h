#pragma once

#include <map>
#include <memory>
#include <variant>

#include "device/diagnostics/order.h"
#include "device/memory/memory.h"
#include "device/stream/batches.h"

namespace paddle_opencl {

// A launch whose kernel has all its arguments but the fault record.
struct PreparedLaunch {
  cl::Kernel kernel;
  Grid grid;
  std::optional<cl_uint> fault_record;  // its position
};

// Launches, copies and fills that are kept to be issued many times. It keeps their buffers alive; that nothing else
// uses their ranges is for its owner to ensure.
class Recording final : Batches::Issuer {
 public:
  using Redraw = std::function<PhiloxState(PhiloxState recorded)>;

  explicit Recording(Device& device) : device_(device) {}

  Device& device() const { return device_; }
  void add(const Launch& launch);
  void add_upload(Location to, const void* from, int64_t bytes);
  void add_copy(Location to, Location from, int64_t bytes);
  void add_fill(Location to, uint8_t value, int64_t bytes);
  // How many it was given. Batches make fewer commands of them.
  int64_t added() const { return added_; }
  // All that it touches, but for the constants that it holds itself.
  const std::vector<Access>& accesses() const { return accesses_; }
  // A line for each command.
  std::vector<std::string> describe();

  void play(Stream& stream, const Redraw& redraw);

 private:
  struct Run {
    PreparedLaunch launch;
    std::unique_ptr<Arguments> random;  // those of a launch that draws numbers
  };
  struct Copy {
    Location to, from;
    int64_t bytes;
  };
  struct Fill {
    Location to;
    uint8_t value;
    int64_t bytes;
  };

  void issue(const Launch& launch) override;
  void issue_joined(Kernel& kernel, Grid grid, std::span<const std::byte> table,
                    const std::function<void(cl_kernel, cl_mem)>& bind) override;
  cl_mem constant(const void* bytes, size_t size);
  void keep(const Access& access);
  void add_command(const Copy& copy);

  Device& device_;
  std::atomic<int64_t> added_;
  std::recursive_mutex mutex_;  // guards the rest
  Batches batches_{*this};
  std::vector<std::variant<Run, Copy, Fill>> commands_;
  std::map<cl_mem, cl::Buffer> buffers_;
  std::vector<Access> accesses_;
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
