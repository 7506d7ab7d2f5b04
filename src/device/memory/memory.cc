#include "device/memory/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <shared_mutex>

#include "device/device.h"
#include "device/error.h"
#include "device/memory/system_memory.h"

namespace paddle_opencl {
namespace {

// Keeps ranges from touching, so that no allocator merges neighbours and an end address is never another's start.
constexpr int64_t kGap = 4096;
constexpr int64_t kHugePage = 2 << 20;

struct Range {
  cl::Buffer buffer;
  int64_t bytes;
  int device;
};

struct AddressMap {
  std::shared_mutex mutex;
  std::map<const char*, Range, std::greater<>> ranges;
  std::map<int, int64_t> bytes_by_device;
  std::map<int, int64_t> freed_by_device;  // which queued work may still hold
};

AddressMap& address_map() {
  static auto* map = new AddressMap;
  return *map;
}

// Huge pages spare a CPU most of its address translations on strided walks, and its driver does not ask for them.
cl::Buffer make_buffer(Device& device, int64_t bytes, cl_int& status) {
  if (device.info().kind != DeviceKind::kCpu || bytes < kHugePage) {
    return {device.context(), CL_MEM_READ_WRITE, static_cast<size_t>(std::max<int64_t>(bytes, 1)), nullptr, &status};
  }
  void* memory = nullptr;
  status = CL_OUT_OF_HOST_MEMORY;
  if (posix_memalign(&memory, kHugePage, bytes) != 0) return {};
  madvise(memory, bytes, MADV_HUGEPAGE);
  cl::Buffer buffer(device.context(), CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes, memory, &status);
  if (status == CL_SUCCESS)
    status = buffer.setDestructorCallback([](cl_mem, void* owned) { std::free(owned); }, memory);
  if (status != CL_SUCCESS) std::free(memory);
  return buffer;
}

// A CPU's driver compiles in the memory that tensors fill, and crashes if it finds none. An integrated GPU's offers
// nearly all of the system's memory, whoever else is using it.
bool system_has_room(const Device& device, int64_t bytes) {
  constexpr int64_t kSpare = 256 << 20;
  if (device.info().kind == DeviceKind::kIntegratedGpu)
    return allocated_bytes(device) + bytes <= device.info().own_memory || bytes + kSpare <= available_system_memory();
  if (device.info().kind != DeviceKind::kCpu) return true;
  void* probe = mmap(nullptr, bytes + kSpare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes + kSpare) == 0;
}

// Null when the device is full.
cl::Buffer committed_buffer(Device& device, int64_t bytes) {
  if (!system_has_room(device, bytes)) return {};
  cl_int status = CL_SUCCESS;
  cl::Buffer buffer = make_buffer(device, bytes, status);
  if (status == CL_SUCCESS && !device.capabilities().cpu_style()) status = device.health().commit(buffer());
  try {
    device.health().check_call(status, "allocate a buffer");
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOutOfMemory) return {};
    throw;
  }
  return buffer;
}

// Waits for queued work to let go of freed buffers, if those may be more than `room` bytes. Returns whether it did.
bool wait_for_freed(Device& device, int64_t room) {
  {
    AddressMap& map = address_map();
    const std::scoped_lock lock(map.mutex);
    int64_t& freed = map.freed_by_device[device.index()];
    if (freed <= room) return false;
    freed = 0;
  }
  device.drain();
  return true;
}

}  // namespace

void* allocate(Device& device, int64_t bytes) {
  const Capabilities& limits = device.capabilities();
  if (bytes > limits.buffer) {
    fail(ErrorKind::kOutOfMemory,
         "a tensor of {} bytes is above the limit of {} bytes that opencl:{} has for one buffer", bytes, limits.buffer,
         device.index());
  }
  // Some drivers would swap, or promise memory that is not there.
  const int64_t room = limits.memory - allocated_bytes(device) - bytes;
  if (room < 0) return nullptr;
  wait_for_freed(device, room);
  cl::Buffer buffer = committed_buffer(device, bytes);
  if (buffer() == nullptr && wait_for_freed(device, 0)) buffer = committed_buffer(device, bytes);
  if (buffer() == nullptr) return nullptr;
  void* address = mmap(nullptr, bytes + kGap, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) return nullptr;

  AddressMap& map = address_map();
  const std::scoped_lock lock(map.mutex);
  map.ranges.emplace(static_cast<const char*>(address),
                     Range{.buffer = std::move(buffer), .bytes = bytes, .device = device.index()});
  map.bytes_by_device[device.index()] += bytes;
  return address;
}

void deallocate(void* address) {
  AddressMap& map = address_map();
  const std::scoped_lock lock(map.mutex);
  const auto node = map.ranges.extract(static_cast<const char*>(address));
  if (node.empty()) return;
  map.bytes_by_device[node.mapped().device] -= node.mapped().bytes;
  map.freed_by_device[node.mapped().device] += node.mapped().bytes;
  munmap(address, node.mapped().bytes + kGap);
}

int64_t allocated_bytes(const Device& device) {
  AddressMap& map = address_map();
  const std::scoped_lock lock(map.mutex);
  return map.bytes_by_device[device.index()];
}

Location locate(const void* address, int64_t bytes) {
  AddressMap& map = address_map();
  const std::shared_lock lock(map.mutex);
  const auto* start = static_cast<const char*>(address);
  const auto found = map.ranges.lower_bound(start);
  require(found != map.ranges.end() && start - found->first <= found->second.bytes,
          "the memory at {} is not on an OpenCL device", address);
  const auto& [base, range] = *found;
  require(start - base + bytes <= range.bytes, "{} bytes at offset {} overrun a buffer of {} bytes", bytes,
          start - base, range.bytes);
  return {.buffer = range.buffer(), .offset = start - base, .device = range.device};
}

}  // namespace paddle_opencl
