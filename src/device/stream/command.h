#pragma once

#include <CL/opencl.hpp>
#include <deque>
#include <map>
#include <variant>
#include <vector>

#include "device/memory/memory.h"
#include "device/stream/launch.h"

namespace paddle_opencl {

struct Upload {
  Location to;
  std::span<const std::byte> bytes;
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

// Work for a stream that needs no answer, and so can be held back.
using Command = std::variant<Launch, Upload, Copy, Fill>;

// What a command does with a range of a buffer.
struct Access {
  BufferRange range;
  bool writes = false;
  int64_t scope = 0;  // of its launch
};

inline Access reading(Location from, int64_t bytes) { return {.range = {from.buffer, from.offset, bytes}}; }
inline Access writing(Location to, int64_t bytes) { return {.range = {to.buffer, to.offset, bytes}, .writes = true}; }

std::vector<Access> accesses_of(const Launch& launch);
inline std::vector<Access> accesses_of(const Upload& upload) { return {writing(upload.to, std::ssize(upload.bytes))}; }
inline std::vector<Access> accesses_of(const Copy& copy) {
  return {reading(copy.from, copy.bytes), writing(copy.to, copy.bytes)};
}
inline std::vector<Access> accesses_of(const Fill& fill) { return {writing(fill.to, fill.bytes)}; }

// Commands that wait: for a program, for others to join them in a batch, or to be replayed. The list keeps their
// buffers alive, as a queue would, and has its own copy of what they upload.
class CommandList {
 public:
  struct Entry {
    Command command;
    int operation;  // the op that gave it
  };

  void add(Command command);

  const std::deque<Entry>& entries() const { return entries_; }
  const std::vector<Access>& accesses() const { return accesses_; }
  // Forgets the commands, but still keeps their buffers and accesses.
  void drop_entries();

 private:
  std::deque<Entry> entries_;
  std::vector<std::vector<std::byte>> uploads_;
  std::vector<Access> accesses_;
  std::map<cl_mem, cl::Buffer> buffers_;
};

}  // namespace paddle_opencl
