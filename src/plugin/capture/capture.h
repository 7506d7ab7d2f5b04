#pragma once

#include <map>
#include <random>
#include <set>

#include "device/diagnostics/counters.h"
#include "device/stream/recording.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/generator.h"
#include "plugin/paddle_private/pins.h"

namespace paddle_opencl::plugin {

using Holder = std::shared_ptr<phi::Allocation>;

// A recording of Paddle's ops, with what a replay needs besides their commands: the memory that they use, and their
// draws from generators.
class Capture : public Recorder {
 public:
  explicit Capture(Device& device);

  // That of the calling thread, or null.
  static std::shared_ptr<Capture> active(const Device& device) {
    return std::static_pointer_cast<Capture>(Recorder::active(device));
  }

  // Storage for a tensor that an op makes. With null, Paddle's allocator gives it.
  virtual Holder allocate(int64_t /*bytes*/) { return nullptr; }
  // An op uses this storage.
  void note_use(const Holder& holder);
  // Paddle copies to or from this address itself, and shows no storage.
  void note_copy(const void* address, int64_t bytes);
  // What is uploaded is fixed at the capture, so it must not be random.
  void note_upload();
  void note_op(Operation& op);
  void note_draw(phi::Generator& generator, PhiloxState state);

  // Nothing has run, so the generators and the counts of ops go back to where they were.
  void finish();
  // Stops, and runs what it has recorded, so that each tensor holds what eager mode would have given it.
  void abandon();
  void replay(Stream& stream);

 protected:
  // Whether the storage is in a pool that only this capture's work uses, where it must stay free to be used again.
  virtual bool is_pooled(const Holder& holder) const = 0;
  bool host_has_drawn() const;

 private:
  struct Draws {
    phi::Generator* generator;
    PhiloxState first;
    uint64_t count;
  };

  void note_owned(const void* address, int64_t bytes);
  void check_ownership();

  std::mt19937_64 host_engine_;  // as it was at the start
  std::mutex mutex_;             // guards these while it records
  std::set<Holder> kept_;
  std::map<const void*, Pin> pins_;
  std::vector<BufferRange> owned_;  // only while order is checked
  bool is_known_to_own_all_ = false;
  std::map<Operation*, int64_t> ops_;
  std::vector<Draws> draws_;
};

}  // namespace paddle_opencl::plugin
