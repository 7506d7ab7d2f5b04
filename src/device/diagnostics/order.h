#pragma once

#include <map>
#include <span>
#include <vector>

#include "device/stream/command.h"

namespace paddle_opencl {

class Stream;

// A check for races between streams, by vector clocks: two streams may touch the same bytes, and one of them write,
// only with an event or a wait of the host between them. It does not depend on how long anything takes. Unless
// PADDLE_OPENCL_CHECK_ORDER is 1, these functions do nothing.
namespace order {

// For each stream, the last of its commands that is known to be done.
using Clock = std::map<const Stream*, int64_t>;

bool is_checked();
// A stream takes a command. Throws if that races with an earlier one.
void note_command(const Stream& stream, std::span<const Access> accesses);
inline void note_command(const Stream& stream, std::initializer_list<Access> accesses) {
  note_command(stream, std::span(accesses));
}
// All that is done once the stream's commands so far are.
Clock clock_of(const Stream& stream);
void note_stream_wait(const Stream& stream, const Clock& awaited);
void note_host_wait(const Clock& awaited);

// Throws unless each of a replay's accesses lies in memory that its graph owns. This one always checks.
void check_ownership(std::span<const Access> accesses, std::span<const BufferRange> owned);

}  // namespace order
}  // namespace paddle_opencl
