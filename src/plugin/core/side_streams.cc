#include "plugin/core/side_streams.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "device/error.h"
#include "device/process.h"
#include "device/stream/stream.h"

namespace paddle_opencl::plugin {
namespace {

struct Streams {
  std::atomic<bool> are_several;
  std::atomic<int64_t> forgotten;
  std::mutex mutex;
  std::vector<Stream*> with_ops;  // the oldest first
  std::set<Stream*> with_collectives;
  // For each address, the streams that have used it. Once it is freed, each has an event.
  std::map<const char*, std::map<Stream*, std::optional<Event>>> users;
};

Streams& streams() {
  static auto* all = new Streams;
  return *all;
}

bool has_ops(Stream* stream) { return std::ranges::count(streams().with_ops, stream) > 0; }

void wait_for_others(Stream& stream) {
  bool has_older = false;
  for (Stream* other : streams().with_ops) {
    if (&other->device() != &stream.device()) continue;
    // A group's own stream may be waiting for another rank, and Paddle orders its work.
    const bool is_a_groups = std::exchange(has_older, true) && streams().with_collectives.contains(other);
    if (other == &stream || is_a_groups) continue;
    streams().are_several = true;
    Event done;
    other->record(done);
    stream.wait(done);
  }
}

bool is_done(Stream& stream, std::optional<Event>& event) try {
  if (!event) stream.record(event.emplace());
  return event->reached();
} catch (const Error&) {
  return true;  // the next wait reports it
}

}  // namespace

void note_op_on(Stream& stream) {
  thread_local std::pair<Stream*, int64_t> last;
  const std::pair now(&stream, streams().forgotten.load());
  if (std::exchange(last, now) == now) return;
  const std::scoped_lock lock(streams().mutex);
  if (has_ops(&stream)) return;
  streams().with_ops.push_back(&stream);
  wait_for_others(stream);  // whose uses so far may not be known
}

void note_collective_on(Stream& stream) {
  const std::scoped_lock lock(streams().mutex);
  streams().with_collectives.insert(&stream);
}

void note_use_on(Stream& stream, const void* address) {
  if (!streams().are_several) return;
  const std::scoped_lock lock(streams().mutex);
  if (has_ops(&stream)) streams().users[static_cast<const char*>(address)][&stream].reset();
}

void forget_stream(Stream* stream) {
  const std::scoped_lock lock(streams().mutex);
  streams().with_collectives.erase(stream);
  if (std::erase(streams().with_ops, stream) == 0) return;
  for (auto& [address, users] : streams().users) users.erase(stream);
  ++streams().forgotten;
}

void wait_for_ops(Stream& stream) {
  if (!streams().are_several) return;
  const std::scoped_lock lock(streams().mutex);
  wait_for_others(stream);
}

bool other_streams_are_done_with(const void* block, int64_t bytes, const void* owner) {
  if (!streams().are_several || in_forked_child()) return true;
  const std::scoped_lock lock(streams().mutex);
  const auto* start = static_cast<const char*>(block);
  const auto first = streams().users.lower_bound(start), end = streams().users.lower_bound(start + bytes);
  bool done = true;
  for (auto& [address, users] : std::ranges::subrange(first, end)) {
    for (auto& [stream, event] : users) done = (stream == owner || is_done(*stream, event)) && done;
  }
  if (done) streams().users.erase(first, end);
  return done;
}

}  // namespace paddle_opencl::plugin
