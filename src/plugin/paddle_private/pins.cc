#include "plugin/paddle_private/pins.h"

#include <atomic>
#include <mutex>
#include <set>

#include "paddle/common/flags.h"
#include "paddle/phi/core/allocator.h"
#include "plugin/core/side_streams.h"
#include "plugin/paddle_private/redirect.h"

PD_DECLARE_bool(use_stream_safe_cuda_allocator);

// NOLINTBEGIN(readability-identifier-naming): members of the pool's allocations, as the functions that they are.
namespace paddle::memory::allocation {
#define ALLOCATION_MEMBER(qualifier, name) \
  asm("_ZN" qualifier "6paddle6memory10allocation32StreamSafeCustomDeviceAllocation" name) __attribute__((weak))
// Until this says so, the pool sets a freed block aside.
bool CanBeFreed(phi::Allocation*) ALLOCATION_MEMBER("", "10CanBeFreedEv");
void* GetOwningStream(const phi::Allocation*) ALLOCATION_MEMBER("K", "15GetOwningStreamEv");
}  // namespace paddle::memory::allocation
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {
namespace {

using paddle::memory::allocation::CanBeFreed;
using paddle::memory::allocation::GetOwningStream;

bool is_guarded = false;

struct Pins {
  std::atomic<size_t> count;  // which spares each free the lock
  std::mutex mutex;
  std::multiset<const char*> addresses;
};

Pins& pins() {
  static auto* all = new Pins;
  return *all;
}

bool can_be_freed(phi::Allocation* block) {
  return !is_pinned(*block) &&
         other_streams_are_done_with(block->ptr(), static_cast<int64_t>(block->size()), GetOwningStream(block)) &&
         CanBeFreed(block);
}

}  // namespace

bool is_pinned(const phi::Allocation& block) {
  if (pins().count == 0) return false;
  const auto* start = static_cast<const char*>(block.ptr());
  const std::scoped_lock lock(pins().mutex);
  return pins().addresses.lower_bound(start) != pins().addresses.lower_bound(start + block.size());
}

Pin::Pin(const void* address) : address_(static_cast<const char*>(address)) {
  const std::scoped_lock lock(pins().mutex);
  pins().addresses.insert(address_);
  ++pins().count;
}

Pin::~Pin() {
  const std::scoped_lock lock(pins().mutex);
  pins().addresses.erase(pins().addresses.find(address_));
  --pins().count;
}

void guard_freed_blocks() {
  is_guarded = patch("the guard of freed memory", {redirect(CanBeFreed, can_be_freed)}, exist(GetOwningStream));
}

bool can_pin() { return is_guarded && FLAGS_use_stream_safe_cuda_allocator; }

}  // namespace paddle_opencl::plugin
