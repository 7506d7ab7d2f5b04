#pragma once

#include <CL/cl.h>

#include <cstdint>
#include <functional>
#include <memory>

#include "device/driver/capabilities.h"
#include "device/memory/memory.h"
#include "device/stream/launch.h"

namespace paddle_opencl {

class Device;
class Stream;
class Worker;
struct PreparedLaunch;

// A point in a stream. It can be recorded again; until the first time it counts as reached.
class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  bool reached() const;
  void synchronize() const;
  // From its next recording on, it has a time.
  void keep_time();
  // Waits for both.
  double milliseconds_until(const Event& later) const;

 private:
  friend class Stream;
  struct State;
  std::unique_ptr<State> state_;
};

// Work for a thread of the host. It gets a second queue for its copies.
using HostJob = std::function<void(cl_command_queue)>;

// An in-order queue that any thread may use. Only download() and synchronize() wait for all of its work. While a
// Recorder is active, that takes its launches, copies and fills.
class Stream {
 public:
  explicit Stream(Device& device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  Device& device() const;
  const Capabilities& capabilities() const;

  void issue(const Launch& launch);
  void issue(const PreparedLaunch& launch);
  // How many commands and jobs it has taken.
  int64_t commands() const;
  // The source may be freed as soon as this returns.
  void upload(Location to, const void* from, int64_t bytes);
  void download(void* to, Location from, int64_t bytes);
  // `from` may be on another device, if the work that writes it is done.
  void copy(Location to, Location from, int64_t bytes);
  void fill(Location to, uint8_t value, int64_t bytes);

  // Runs a job on another thread, after all that is in the stream and before all that follows. What it throws is raised
  // by the device's next read-back.
  void run_on_host(HostJob job);
  // The same on a thread of the caller's, for a job that uses only that range. Such calls in a row run side by side,
  // unless one writes what another uses, so sends and receives can wait for each other.
  void run_concurrently(Worker& thread, const BufferRange& range, bool writes, HostJob job);
  // For work that others put into the stream.
  cl_command_queue shared_queue();
  // For a user's kernel, which has its arguments.
  void enqueue(cl_kernel kernel, std::span<const size_t> items, const size_t* group);

  void record(Event& event);
  void wait(const Event& event);
  bool idle();
  // Waits, then raises the first bad index that a kernel of this thread has reported since the last time.
  void synchronize();
  // Waits and never throws.
  void drain() const;

 private:
  struct State;
  // Every command passes here: into the recording if there is one, or else through the backlog and the batcher.
  template <class Work>
  void submit(const Work& work);
  // With no launch left waiting for a batch or a program.
  State& released() const;
  void interrupt_recording(std::string_view work) const;

  std::unique_ptr<State> state_;
};

}  // namespace paddle_opencl
