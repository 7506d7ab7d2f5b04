#pragma once

#include <CL/cl.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

namespace paddle_opencl {

class Device;

// An OpenCL C program with one kernel.
struct Source {
  std::string kernel_name;
  std::string text;
  friend auto operator<=>(const Source&, const Source&) = default;
};

// What the driver says of a built kernel.
struct Fit {
  bool launchable = true;  // whether the device can run its work-group
  int64_t spilled = 0;     // bytes of private memory that a GPU keeps outside its registers
  std::string_view crash;  // why it is not launchable, if that is because it ended the compiler's process
};

// A program on one device. It is built when it is first needed, and lives as long as the process.
class Kernel {
 public:
  // Equal sources give the same kernel.
  static Kernel& of(Device& device, const Source& source);

  Kernel(Device& device, const Source& source) : device_(device), source_(source) {}

  Device& device() const { return device_; }
  const std::string& name() const { return source_.kernel_name; }
  // Whether it needs no compiler: it is built, or has now been taken from the cache on disk.
  bool load();
  // Loads the program, or compiles it and stores it in the cache. Any thread may do so ahead of need. A crash of
  // the compiler shows in fit() and handle().
  void build();
  // In another process. That spares build() the compiling, unless it fails there.
  void compile_ahead();
  // These two build it; the first only if the answer depends on that.
  Fit fit();
  cl_kernel handle();
  // OpenCL lets one thread at a time set a kernel's arguments.
  std::mutex& arguments_mutex() { return arguments_mutex_; }

 private:
  std::string cache_key() const;
  bool load_locked();
  void compile_apart_locked();
  void adopt(cl_kernel kernel);

  Device& device_;
  const Source& source_;
  std::atomic<cl_kernel> handle_ = nullptr;
  Fit fit_;
  std::mutex build_mutex_;
  std::vector<unsigned char> binary_;  // from another process, until it is loaded
  std::string crash_;
  std::mutex arguments_mutex_;
};

// The kernel of a variant: an ordered value whose `Source source() const` depends on nothing else. After the first
// time, finding it makes no strings.
template <class Variant>
Kernel& kernel_for(Device& device, const Variant& variant) {
  struct Known {
    std::shared_mutex mutex;
    std::map<const Device*, std::map<Variant, Kernel*>> kernels;
  };
  static auto& known = *new Known;
  {
    const std::shared_lock lock(known.mutex);
    if (const auto kernels = known.kernels.find(&device); kernels != known.kernels.end()) {
      if (const auto found = kernels->second.find(variant); found != kernels->second.end()) return *found->second;
    }
  }
  Kernel& kernel = Kernel::of(device, variant.source());
  const std::scoped_lock lock(known.mutex);
  return *(known.kernels[&device][variant] = &kernel);
}

}  // namespace paddle_opencl
