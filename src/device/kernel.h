#pragma once

#include <CL/cl.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <type_traits>

#include "device/error.h"

namespace paddle_opencl {

class Device;

// An OpenCL C program with one kernel.
struct Source {
  std::string kernel_name;
  std::string text;
};

struct Kernel {
  cl_kernel handle = nullptr;
  std::mutex mutex;  // OpenCL lets one thread at a time set a kernel's arguments

  // What the driver says of the build.
  bool launchable = true;  // whether the device can run its work-group
  int64_t spilled = 0;     // bytes of private memory that a GPU keeps outside its registers
};

// Takes the program from the cache on disk, or compiles it and stores it there. Kernels live as long as the process.
Kernel* build_kernel(Device& device, const Source& source);

// The kernel of a variant: an ordered value whose `Source source() const` depends on nothing else. Once built, finding
// it makes no strings.
template <class Variant>
Kernel& kernel_for(Device& device, const Variant& variant) {
  struct Built {
    std::shared_mutex mutex;
    std::map<const Device*, std::map<Variant, Kernel*>> kernels;
  };
  static auto& built = *new Built;
  {
    const std::shared_lock lock(built.mutex);
    if (const auto kernels = built.kernels.find(&device); kernels != built.kernels.end()) {
      if (const auto found = kernels->second.find(variant); found != kernels->second.end()) return *found->second;
    }
  }
  Kernel* kernel = build_kernel(device, variant.source());
  const std::scoped_lock lock(built.mutex);
  return *(built.kernels[&device][variant] = kernel);
}

// Reading an element from memory takes as long as about this many multiply-adds.
inline constexpr int64_t kWorkPerElement = 16;

// A one-dimensional launch. The stream may cut it into parts, so kernels find their group by group_id().
struct Grid {
  int64_t groups = 1;
  int64_t group_size = 1;
  // Its multiply-adds, or as many as would take as long. With 0, each work-item is taken to move a few vectors.
  int64_t work = 0;
};

// A kernel's arguments, in order, within the 1024 bytes that every device accepts.
class Arguments {
 public:
  // A cl_mem, a number or a struct.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  Arguments& add(const T& value) {
    return add_bytes(std::as_bytes(std::span(&value, 1)));
  }

  Arguments& add_bytes(std::span<const std::byte> value) {
    if (used_ + value.size() > bytes_.size() || count_ == entries_.size()) {
      fail(ErrorKind::kUnsupported, "too many tensors and axes for one launch");
    }
    std::memcpy(&bytes_[used_], value.data(), value.size());
    entries_[count_++] = {.size = value.size(), .value = &bytes_[used_]};
    used_ += (value.size() + 7) / 8 * 8;
    return *this;
  }

  Arguments& add_local_memory(size_t bytes) {
    entries_.at(count_++) = {.size = bytes, .value = nullptr};
    return *this;
  }

  struct Entry {
    size_t size;
    const void* value;
  };
  std::span<const Entry> entries() const { return std::span(entries_).first(count_); }

  Arguments() = default;
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() = default;

 private:
  alignas(8) std::array<std::byte, 1024> bytes_;
  std::array<Entry, 32> entries_;
  size_t used_ = 0;
  size_t count_ = 0;
};

}  // namespace paddle_opencl
