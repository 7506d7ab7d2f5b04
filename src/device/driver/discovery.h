#pragma once

#include <CL/cl.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/driver/capabilities.h"
#include "device/driver/quirks.h"

namespace paddle_opencl {

// In order of preference.
enum class DeviceKind : uint8_t { kDiscreteGpu, kIntegratedGpu, kAccelerator, kCpu };

struct DeviceInfo {
  cl_device_id id = nullptr;
  cl_platform_id platform_id = nullptr;
  DeviceKind kind = DeviceKind::kCpu;
  std::string name;
  std::string platform;
  std::string version;  // of OpenCL and of the driver
  Quirks quirks;
  Capabilities capabilities;
  int64_t own_memory = 0;  // of an integrated GPU: what it can use without taking the system's

  // Such work-groups always fit, and a CPU's private memory is its stack.
  bool runs_lone_items() const { return kind == DeviceKind::kCpu && capabilities.cpu_style(); }
  // Tuning outlasts an update of the driver.
  std::string model() const { return platform + "\n" + lasting_name(name); }
  // The device's file in the cache folder, whose extension is ".tuning" or ".winners". Empty if there is no such
  // folder.
  std::filesystem::path saved_file(std::string_view extension) const;
};

// The usable devices of every platform, best kind first and GPUs by their memory, with PADDLE_OPENCL_OVERRIDE applied.
std::vector<DeviceInfo> discover_devices();

// The positions in `all` that become opencl:0, opencl:1 and so on, given OPENCL_VISIBLE_DEVICES.
std::vector<size_t> select_devices(const std::vector<DeviceInfo>& all, std::optional<std::string_view> visible);

}  // namespace paddle_opencl
