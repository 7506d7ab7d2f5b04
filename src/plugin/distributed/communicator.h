#pragma once

#include <map>
#include <mutex>

#include "compute/core/target.h"
#include "device/device.h"
#include "device/stream/worker.h"
#include "plugin/distributed/combine.h"
#include "plugin/paddle_private/gloo.h"

namespace paddle_opencl::plugin {

// Bytes on a device, whose buffer it keeps alive.
class Region {
 public:
  Region(Location start, int64_t bytes);
  // Of a device address.
  Region(const void* address, int64_t bytes) : Region(bytes > 0 ? locate(address, bytes) : Location{}, bytes) {}

  int64_t bytes() const { return bytes_; }
  int device() const { return device_; }
  Location start() const { return {.buffer = buffer_.get(), .offset = offset_, .device = device_}; }
  // Both wait.
  void read(cl_command_queue queue, int64_t offset, std::span<std::byte> to) const;
  void write(cl_command_queue queue, int64_t offset, std::span<const std::byte> from) const;

 private:
  std::shared_ptr<_cl_mem> buffer_;
  int64_t offset_;
  int64_t bytes_;
  int device_;
};

inline Region region_of(const compute::Target& target, const compute::View& dense) {
  return {Location{.buffer = dense.buffer, .offset = dense.offset, .device = target.stream().device().index()},
          dense.size() * size_of(dense.dtype)};
}

// Collectives on device memory. Each runs in order in its stream, on a thread that stages a few chunks at a time
// through the host. All ranks must call them in one order. Communicators last as long as the process.
class Communicator {
 public:
  Communicator(const std::string& name, int rank, int size);
  // Of all ranks, or null if there is only one. It has an order of its own, as kernels may overtake the collectives of
  // Paddle's engine.
  static Communicator* for_kernels();
  static void leave_all();

  int rank() const { return network_.rank(); }
  int size() const { return network_.size(); }

  // Without a root, every rank gets the result.
  void reduce(Stream& stream, const Region& from, const Region& to, compute::DType dtype, Reduction how,
              std::optional<int> root);
  void reduce_scatter(Stream& stream, const Region& from, const Region& to, compute::DType dtype, Reduction how);
  void broadcast(Stream& stream, const Region& data, int root);
  void all_gather(Stream& stream, const Region& from, const Region& to);
  // Paddle does not tell custom devices which transfers form a batch, so all that stand in a row go on side by side.
  // The peer may be this rank.
  void transfer(Stream& stream, const Region& region, int peer, bool sends);

 private:
  using Line = std::pair<int, bool>;  // a peer and a direction, or this:
  static constexpr Line kCollectives{-1, false};

  uint64_t next_tag(Line line);
  void check_usable(const Stream& stream, std::initializer_list<const Region*> regions, int peer = 0);
  template <class Work>
  void run(Stream& stream, const Region& from, const Region& to, const Work& work);
  // Gives each rank its part of `parts`, and leaves in this rank's the reduction of all that it got.
  void reduce_parts(uint64_t tag, const std::vector<Message>& parts, std::span<std::byte> inbox, compute::DType dtype,
                    Reduction how);
  void exchange(uint64_t tag, const std::vector<Message>& sent, const std::vector<Message>& received);

  Network network_;
  std::mutex mutex_;
  std::map<Line, uint64_t> counts_;
  std::map<Line, Worker> lanes_;
  std::deque<std::pair<bool, Region>> own_transfers_;  // to or from this rank, until the other half comes
  std::exception_ptr failure_;
};

}  // namespace paddle_opencl::plugin
