#include "device/diagnostics/order.h"

#include <CL/opencl.hpp>
#include <algorithm>
#include <mutex>

#include "device/diagnostics/counters.h"
#include "device/settings.h"

namespace paddle_opencl {

namespace order {
namespace {

struct Use {
  int64_t begin, end;
  bool writes;
  friend auto operator<=>(const Use&, const Use&) = default;
};

struct Command {
  int64_t time;
  int operation;
};

// One stream's uses of one buffer that the host has not waited for, each with its latest command.
struct Pending {
  cl::Buffer buffer;  // kept, so that no other gets its handle
  std::map<Use, Command> uses;
};

struct Timeline {
  Clock clock;
  std::map<cl_mem, Pending> buffers;
};

struct State {
  std::mutex mutex;
  int64_t time = 0;
  std::map<const Stream*, Timeline> streams;
};

State& state() {
  static auto* only = new State;
  return *only;
}

std::string name_of(int operation) { return operation < 0 ? "a copy or a replay" : operations().at(operation)->name; }

const char* verb_of(const Use& use) { return use.writes ? "writes" : "reads"; }

void check_against(const Pending& others, int64_t done_until, const Use& use) {
  for (const auto& [other, command] : others.uses) {
    const int64_t shared = std::min(use.end, other.end) - std::max(use.begin, other.begin);
    if (command.time <= done_until || shared <= 0 || !(use.writes || other.writes)) continue;
    fail(ErrorKind::kUnavailable, "a race: {} {} {} bytes that {} {} on another stream, with no event between them",
         name_of(OperationScope::current_id()), verb_of(use), shared, name_of(command.operation), verb_of(other));
  }
}

Use use_of(const Access& access) {
  return {.begin = access.range.offset, .end = access.range.offset + access.range.bytes, .writes = access.writes};
}

}  // namespace

bool is_checked() {
  static const bool checked = is_switched_on(kCheckOrderVariable, false);
  return checked;
}

void note_command(const Stream& stream, std::span<const Access> accesses) {
  if (!is_checked()) return;
  const std::scoped_lock lock(state().mutex);
  Timeline& own = state().streams[&stream];
  for (const auto& [other, timeline] : state().streams) {
    if (other == &stream) continue;
    for (const Access& access : accesses) {
      const auto pending = timeline.buffers.find(access.range.buffer);
      if (pending != timeline.buffers.end()) check_against(pending->second, own.clock[other], use_of(access));
    }
  }
  const Command command{.time = own.clock[&stream] = ++state().time, .operation = OperationScope::current_id()};
  for (const Access& access : accesses) {
    if (access.range.bytes == 0) continue;
    Pending& pending = own.buffers[access.range.buffer];
    if (pending.buffer() == nullptr) pending.buffer = cl::Buffer(access.range.buffer, true);
    pending.uses[use_of(access)] = command;
  }
}

Clock clock_of(const Stream& stream) {
  if (!is_checked()) return {};
  const std::scoped_lock lock(state().mutex);
  return state().streams[&stream].clock;
}

void note_stream_wait(const Stream& stream, const Clock& awaited) {
  if (awaited.empty()) return;
  const std::scoped_lock lock(state().mutex);
  Clock& clock = state().streams[&stream].clock;
  for (const auto& [other, time] : awaited) clock[other] = std::max(clock[other], time);
}

// What is done can race with nothing that comes later, so it is forgotten.
void note_host_wait(const Clock& awaited) {
  if (awaited.empty()) return;
  const std::scoped_lock lock(state().mutex);
  for (const auto& [stream, time] : awaited) {
    auto& buffers = state().streams[stream].buffers;
    const auto is_done = [until = time](const auto& use) { return use.second.time <= until; };
    for (auto& [buffer, pending] : buffers) std::erase_if(pending.uses, is_done);
    std::erase_if(buffers, [](const auto& each) { return each.second.uses.empty(); });
  }
}

// A launch's range may reach beyond its tensor, so only its start is judged.
void check_ownership(std::span<const Access> accesses, std::span<const BufferRange> owned) {
  for (const Access& access : accesses) {
    const BufferRange& used = access.range;
    const auto has_start = [&](const BufferRange& block) {
      return block.buffer == used.buffer && block.offset <= used.offset && used.offset < block.offset + block.bytes;
    };
    if (used.bytes > 0 && std::ranges::none_of(owned, has_start))
      fail(ErrorKind::kUnavailable, "a replay {} {} bytes that its graph does not own", verb_of(use_of(access)),
           used.bytes);
  }
}

}  // namespace order
}  // namespace paddle_opencl
