#include "device/stream/launch.h"

#include <algorithm>
#include <cstring>

namespace paddle_opencl {

Arguments& Arguments::append(Kind kind, std::span<const std::byte> stored, size_t size) {
  const auto aligned = [](size_t bytes) { return (bytes + 7) / 8 * 8; };
  const size_t passed = passed_ + (kind == Kind::kLocalMemory ? 0 : aligned(size));
  if (passed > kLimit || count_ == kMostEntries)
    fail(ErrorKind::kUnsupported, "too many tensors and axes for one launch");
  std::ranges::copy(stored, bytes_.begin() + stored_);
  entries_[count_++] = {.kind = kind, .start = static_cast<int32_t>(stored_), .size = static_cast<int32_t>(size)};
  stored_ += aligned(stored.size());
  passed_ = passed;
  return *this;
}

std::optional<PhiloxState> Arguments::random_state() const {
  if (!random_state_) return std::nullopt;
  PhiloxState state;
  std::memcpy(&state, &bytes_[*random_state_], sizeof(state));
  return state;
}

void Arguments::set_random_state(PhiloxState state) {
  if (random_state_) std::memcpy(&bytes_[*random_state_], &state, sizeof(state));
}

int Arguments::buffers() const {
  const auto is_buffer = [](Kind kind) { return kind != Kind::kValue && kind != Kind::kLocalMemory; };
  return static_cast<int>(std::ranges::count_if(entries(), is_buffer, &Entry::kind));
}

std::optional<cl_uint> Arguments::position_of(Kind kind) const {
  const auto all = entries();
  const auto found = std::ranges::find(all, kind, &Entry::kind);
  return found != all.end() ? std::optional<cl_uint>(found - all.begin()) : std::nullopt;
}

void Arguments::pass_to(cl_kernel kernel, const Supplied& supplied) const {
  cl_uint index = 0;
  for (const Entry& entry : entries()) {
    const void* passed = entry.kind == Kind::kLocalMemory ? nullptr : value(entry);
    if (entry.kind == Kind::kFaultRecord) passed = static_cast<const void*>(&supplied.fault_record);
    if (entry.kind == Kind::kCounters) passed = static_cast<const void*>(&supplied.counters);
    check(clSetKernelArg(kernel, index++, entry.size, passed), "set a kernel argument");
  }
}

BufferRange Arguments::range(const Entry& entry) const {
  BufferRange found;
  if (entry.kind == Kind::kRead || entry.kind == Kind::kWritten) std::memcpy(&found, value(entry), sizeof(found));
  return found;
}

}  // namespace paddle_opencl
