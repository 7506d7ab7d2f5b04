#include "device/discovery.h"

#include <sched.h>
#include <unistd.h>

#include <CL/opencl.hpp>
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "device/error.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

bool usable(const cl::Device& device) {
  const std::string language = device.getInfo<CL_DEVICE_OPENCL_C_VERSION>();
  return device.getInfo<CL_DEVICE_AVAILABLE>() != 0 && device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() != 0 &&
         !language.starts_with("OpenCL C 1.0") && !language.starts_with("OpenCL C 1.1");
}

DeviceKind kind_of(const cl::Device& device) {
  const cl_device_type type = device.getInfo<CL_DEVICE_TYPE>();
  if ((type & CL_DEVICE_TYPE_GPU) == 0) {
    return (type & CL_DEVICE_TYPE_CPU) != 0 ? DeviceKind::kCpu : DeviceKind::kAccelerator;
  }
  cl_bool shares_memory = CL_FALSE;
  device.getInfo(CL_DEVICE_HOST_UNIFIED_MEMORY, &shares_memory);
  return shares_memory != 0 ? DeviceKind::kIntegratedGpu : DeviceKind::kDiscreteGpu;
}

bool has_extension(const cl::Device& device, std::string_view name) {
  return device.getInfo<CL_DEVICE_EXTENSIONS>().find(name) != std::string::npos;
}

bool has_tensor_cores(const cl::Device& device) {
  cl_uint major = 0;
  return has_extension(device, "cl_nv_device_attribute_query") &&
         device.getInfo(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, &major) == CL_SUCCESS && major >= 8;
}

// A core is what a work-group runs on. Intel's GPUs count the execution units within their cores instead.
int64_t cores_of(const cl::Device& device) {
  cl_uint units_per_core = 1;
  if (kind_of(device) != DeviceKind::kCpu && has_extension(device, "cl_intel_device_attribute_query")) {
    device.getInfo(CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL, &units_per_core);
  }
  return std::max(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>() / std::max(units_per_core, 1U), 1U);
}

// Mesa's driver for Adreno ends the process if it builds a kernel whose group lacks registers to meet at a barrier. Two
// waves always have them.
int64_t largest_group(const cl::Platform& platform, const cl::Device& device) {
  constexpr cl_uint kQualcomm = 0x5143;
  constexpr size_t kTwoWaves = 128;
  const bool fragile =
      platform.getInfo<CL_PLATFORM_NAME>() == "rusticl" && device.getInfo<CL_DEVICE_VENDOR_ID>() == kQualcomm;
  return static_cast<int64_t>(
      std::min({device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().at(0),
                fragile ? kTwoWaves : SIZE_MAX}));
}

// Linux ends a job after 500 ms on Panfrost, and after some seconds on other GPUs. The slowest core of each kind takes
// about 150 ms for this much.
int64_t launch_work_of(const cl::Device& device) {
  if (kind_of(device) == DeviceKind::kDiscreteGpu) return cores_of(device) << 33;
  return kind_of(device) == DeviceKind::kIntegratedGpu ? cores_of(device) << 30 : INT64_MAX;
}

DeviceInfo describe(const cl::Platform& platform, const cl::Device& device) {
  const DeviceKind kind = kind_of(device);
  // A CPU driver without vectors of its own spreads work-items over the lanes, as a GPU does.
  const cl_uint lanes = device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>();
  const cl_device_fp_config rounding = device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>();
  Capabilities capabilities{.style = kind == DeviceKind::kCpu && lanes > 1 ? KernelStyle::kCpu : KernelStyle::kGpu,
                            .compute_units = cores_of(device),
                            .vector_width = std::bit_floor(std::clamp(lanes, 4U, 16U)),
                            .work_group = largest_group(platform, device),
                            .local_memory = static_cast<int64_t>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>()),
                            .buffer = static_cast<int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
                            .memory = static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>()),
                            .launch_work = launch_work_of(device),
                            .float64 = has_extension(device, "cl_khr_fp64"),
                            .exact_division = (rounding & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
                            .tensor_cores = has_tensor_cores(device)};
  DeviceInfo info{.id = device(),
                  .kind = kind,
                  .name = std::string(trimmed(device.getInfo<CL_DEVICE_NAME>())),
                  .platform = platform.getInfo<CL_PLATFORM_NAME>(),
                  .version = fmt::format("{}, driver {}", device.getInfo<CL_DEVICE_VERSION>(),
                                         device.getInfo<CL_DRIVER_VERSION>())};
  capabilities.tuning = parse_tuning(read_text(tuning_file(info.model())));
  info.capabilities = with_overrides(capabilities, setting(kOverrideVariable).value_or(""));
  return info;
}

// Whether this process may run on every processor.
bool has_whole_machine() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_CONF);
}

// PoCL reads these when it starts. The user's own values win.
void tune_pocl() {
  // It compiles a program for its binary, and would again for the first launch, which gains nothing in groups of one.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  // Its threads sleep between launches and tend to wake on one core. This pins thread i to processor i, whatever the
  // process is allowed, and would crowd several processes with fewer threads each onto the first cores.
  if (has_whole_machine() && !setting("POCL_MAX_PTHREAD_COUNT") && !setting("POCL_CPU_MAX_CU_COUNT")) {
    setenv("POCL_AFFINITY", "1", 0);
  }
}

// PoCL's threads start when its devices are first listed, and inherit this thread's policy. As batch threads they do
// not push the host off its core at every launch.
std::vector<cl::Device> devices_of(const cl::Platform& platform) {
  const sched_param none{};
  const bool as_batch = platform.getInfo<CL_PLATFORM_NAME>() == "Portable Computing Language" &&
                        sched_getscheduler(0) == SCHED_OTHER && sched_setscheduler(0, SCHED_BATCH, &none) == 0;
  std::vector<cl::Device> devices;
  platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
  if (as_batch) sched_setscheduler(0, SCHED_OTHER, &none);
  return devices;
}

}  // namespace

std::vector<DeviceInfo> discover_devices() {
  tune_pocl();
  // A broken driver must not hide the working ones, so a failed query just gives an empty list.
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<DeviceInfo> found;
  for (const cl::Platform& platform : platforms) {
    for (const cl::Device& device : devices_of(platform)) {
      if (!usable(device)) continue;
      const DeviceInfo info = describe(platform, device);
      found.insert(std::ranges::upper_bound(found, info.kind, {}, &DeviceInfo::kind), info);
    }
  }
  return found;
}

std::vector<size_t> select_devices(const std::vector<DeviceInfo>& all, std::optional<std::string_view> visible) {
  std::vector<size_t> chosen;
  if (!visible) {
    const bool has_gpu = !all.empty() && all.front().kind <= DeviceKind::kIntegratedGpu;
    for (size_t i = 0; i < all.size(); ++i) {
      if (!has_gpu || all[i].kind != DeviceKind::kCpu) chosen.push_back(i);
    }
    return chosen;
  }
  if (*visible == "-1") return chosen;  // CUDA's way to say "none"
  for (const std::string_view entry : split(*visible, ", ")) {
    const int64_t number = to_integer(entry).value_or(-1);
    require(number >= 0 && std::cmp_less(number, all.size()),
            "{} has '{}', but takes device numbers below {}, as `python -m paddle_opencl` lists them",
            kVisibleDevicesVariable, entry, all.size());
    require(std::ranges::count(chosen, number) == 0, "{} names device {} twice", kVisibleDevicesVariable, number);
    chosen.push_back(number);
  }
  return chosen;
}

}  // namespace paddle_opencl
