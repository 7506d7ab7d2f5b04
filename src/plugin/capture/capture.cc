#include "plugin/capture/capture.h"

#include "device/stream/stream.h"

namespace paddle_opencl::plugin {

Capture::Capture(Device& device) : Recorder(device), host_engine_(*phi::DefaultCPUGenerator()->GetCPUEngine()) {}

void Capture::note_use(const Holder& holder) {
  const std::scoped_lock lock(mutex_);
  if (!is_pooled(holder)) kept_.insert(holder);
  note_owned(holder->ptr(), static_cast<int64_t>(holder->size()));
}

void Capture::note_copy(const void* address, int64_t bytes) {
  if (!can_pin()) {
    interrupt("a copy of Paddle's own while FLAGS_use_stream_safe_cuda_allocator is off");
    return;
  }
  const std::scoped_lock lock(mutex_);
  pins_.try_emplace(address, address);
  note_owned(address, bytes);
}

void Capture::note_upload() {
  if (host_has_drawn()) interrupt("an upload after the CPU has drawn random numbers");
}

bool Capture::host_has_drawn() const { return *phi::DefaultCPUGenerator()->GetCPUEngine() != host_engine_; }

void Capture::note_owned(const void* address, int64_t bytes) {
  if (!order::is_checked()) return;
  const Location start = locate(address);
  owned_.push_back({.buffer = start.buffer, .offset = start.offset, .bytes = bytes});
}

void Capture::check_ownership() {
  const std::scoped_lock lock(mutex_);
  if (!is_known_to_own_all_) order::check_ownership(recording().accesses(), owned_);
  is_known_to_own_all_ = true;
}

void Capture::note_op(Operation& op) {
  const std::scoped_lock lock(mutex_);
  ++ops_[&op];
}

void Capture::note_draw(phi::Generator& generator, PhiloxState state) {
  {
    const std::scoped_lock lock(mutex_);
    auto known = std::ranges::find(draws_, &generator, &Draws::generator);
    if (known == draws_.end()) known = draws_.insert(known, {.generator = &generator, .first = state, .count = 0});
    // Recomputation sets a generator back, and draws the same numbers again.
    if (state.seed == known->first.seed && state.offset >= known->first.offset) {
      known->count = std::max(known->count, state.offset - known->first.offset + 1);
      return;
    }
  }
  interrupt("a change of seed");
}

void Capture::finish() {
  stop();
  for (const auto& [op, count] : ops_) op->launches -= count;
  for (const auto& [generator, first, count] : draws_) {
    // Unless another thread has drawn too. The sum wraps around.
    if (generator->IncrementOffset(0).second == first.offset + count) generator->IncrementOffset(-count);
  }
}

void Capture::abandon() {
  stop();
  Device& device = recording().device();
  device.synchronize();
  recording().play(device.transfer_stream(), std::identity());
  device.transfer_stream().synchronize();
}

void Capture::replay(Stream& stream) {
  if (order::is_checked()) check_ownership();
  std::vector<PhiloxState> fresh;
  for (const Draws& draws : draws_) {
    const auto [seed, offset] = draws.generator->IncrementOffset(draws.count);
    fresh.push_back({.seed = seed, .offset = offset});
  }
  recording().play(stream, [&](PhiloxState recorded) {
    for (size_t i = 0; i < draws_.size(); ++i) {
      const uint64_t nth = recorded.offset - draws_[i].first.offset;
      if (recorded.seed == draws_[i].first.seed && nth < draws_[i].count)
        return PhiloxState{.seed = fresh[i].seed, .offset = fresh[i].offset + nth};
    }
    return recorded;
  });
  for (const auto& [op, count] : ops_) op->launches += count;
}

}  // namespace paddle_opencl::plugin
