#pragma once

#include <CL/cl.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "device/error.h"
#include "device/program/kernel.h"

namespace paddle_opencl {

// Bytes of a buffer. It may reach beyond the buffer's end.
struct BufferRange {
  cl_mem buffer = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// With an element's number, this decides a random draw.
struct PhiloxState {
  uint64_t seed = 0;
  uint64_t offset = 0;
};

// A kernel's arguments, in order, within the 1024 bytes that every device accepts.
class Arguments {
 public:
  static constexpr size_t kLimit = 1024;
  static constexpr size_t kCounterBytes = 32 << 10;

  enum class Kind : uint8_t {
    kValue,
    kRead,
    kWritten,  // and perhaps read
    kLocalMemory,
    kFaultRecord,  // the stream supplies it, for the thread that issues the launch
    kCounters,     // the stream's own kCounterBytes of zeros, which the kernel leaves as it found them
  };

  // The buffers that the stream supplies.
  struct Supplied {
    cl_mem fault_record = nullptr;
    cl_mem counters = nullptr;
  };

  struct Entry {
    Kind kind;
    int32_t start;  // of a value or a BufferRange, among the bytes
    int32_t size;   // as clSetKernelArg takes it
  };

  // The kernel gets the whole buffer, and uses no more than the range.
  Arguments& read(const BufferRange& range) { return add_buffer(Kind::kRead, range); }
  Arguments& write(const BufferRange& range) { return add_buffer(Kind::kWritten, range); }
  Arguments& read_or_write(const BufferRange& range, bool writes) { return writes ? write(range) : read(range); }
  // A number or a struct.
  template <class T>
    requires(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>)
  Arguments& add(const T& value) {
    return add_bytes(std::as_bytes(std::span(&value, 1)));
  }
  Arguments& add_bytes(std::span<const std::byte> value) { return append(Kind::kValue, value, value.size()); }
  Arguments& add_local_memory(size_t bytes) { return append(Kind::kLocalMemory, {}, bytes); }
  Arguments& add_fault_record() { return append(Kind::kFaultRecord, {}, sizeof(cl_mem)); }
  Arguments& add_counters() { return append(Kind::kCounters, {}, sizeof(cl_mem)); }

  // The last value has a PhiloxState at that byte, which came from a generator and so may be replaced.
  void mark_random_state(size_t byte) { random_state_ = entries().back().start + static_cast<int32_t>(byte); }
  std::optional<PhiloxState> random_state() const;
  // Does nothing to a launch that draws no numbers.
  void set_random_state(PhiloxState state);

  std::span<const Entry> entries() const { return std::span(entries_).first(count_); }
  // What clSetKernelArg takes for a value or a buffer.
  const void* value(const Entry& entry) const { return &bytes_[entry.start]; }
  BufferRange range(const Entry& entry) const;
  int buffers() const;
  int64_t bytes_in_ranges() const { return bytes_in_ranges_; }
  // The positions of the supplied arguments, if the kernel has them.
  std::optional<cl_uint> fault_record() const { return position_of(Kind::kFaultRecord); }
  std::optional<cl_uint> counters() const { return position_of(Kind::kCounters); }
  void pass_to(cl_kernel kernel, const Supplied& supplied) const;

 private:
  static constexpr size_t kMostEntries = 32;

  Arguments& add_buffer(Kind kind, const BufferRange& range) {
    bytes_in_ranges_ += range.bytes;
    return append(kind, std::as_bytes(std::span(&range, 1)), sizeof(cl_mem));
  }
  Arguments& append(Kind kind, std::span<const std::byte> stored, size_t size);
  std::optional<cl_uint> position_of(Kind kind) const;

  alignas(8) std::array<std::byte, kLimit + kMostEntries * sizeof(BufferRange)> bytes_;
  std::array<Entry, kMostEntries> entries_;
  size_t stored_ = 0;
  size_t passed_ = 0;  // the bytes that count towards the limit
  size_t count_ = 0;
  int64_t bytes_in_ranges_ = 0;
  std::optional<int32_t> random_state_;
};

// Reading an element from memory takes as long as about this many multiply-adds.
inline constexpr int64_t kWorkPerElement = 16;

// One-dimensional. The stream may cut it into parts, so kernels find their group by group_id().
struct Grid {
  int64_t groups = 1;
  int64_t group_size = 1;
  // The launch's multiply-adds, or as many as would take as long. With 0, each work-item is taken to move a few
  // vectors.
  int64_t work = 0;
  // What it moves to and from memory, counting each operand once for each pass over it. With 0, each of its ranges
  // once.
  int64_t bytes = 0;
};

// One run of a kernel, which any stream of its device can issue, at any time and any number of times. It owns no
// buffer: whoever keeps it must keep those.
struct Launch {
  Kernel* kernel = nullptr;
  Grid grid;
  Arguments arguments;
  // With a scope, it may change places with others that have one, if it does not depend on them. Those of one scope
  // write different elements, even where their ranges meet.
  int64_t scope = 0;
  // The same kernel for a batch of such launches, if this one may wait to join one.
  Kernel* joined = nullptr;

  Grid grid_with_bytes() const {
    Grid counted = grid;
    if (counted.bytes == 0) counted.bytes = arguments.bytes_in_ranges();
    return counted;
  }
};

}  // namespace paddle_opencl
