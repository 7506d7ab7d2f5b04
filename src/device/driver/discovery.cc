#include "device/driver/discovery.h"

#include <CL/opencl.hpp>
#include <algorithm>
#include <bit>

#include "device/error.h"
#include "device/memory/system_memory.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

bool usable(const cl::Device& device) {
  const std::string language = device.getInfo<CL_DEVICE_OPENCL_C_VERSION>();
  return device.getInfo<CL_DEVICE_AVAILABLE>() != 0 && device.getInfo<CL_DEVICE_COMPILER_AVAILABLE>() != 0 &&
         !language.starts_with("OpenCL C 1.0") && !language.starts_with("OpenCL C 1.1");
}

DeviceKind kind_of(const cl::Device& device, const Quirks& quirks) {
  const cl_device_type type = device.getInfo<CL_DEVICE_TYPE>();
  if ((type & CL_DEVICE_TYPE_GPU) == 0) {
    return (type & CL_DEVICE_TYPE_CPU) != 0 ? DeviceKind::kCpu : DeviceKind::kAccelerator;
  }
  return shares_memory(device()) || quirks.hides_shared_memory ? DeviceKind::kIntegratedGpu : DeviceKind::kDiscreteGpu;
}

bool has_extension(const cl::Device& device, std::string_view name) {
  return device.getInfo<CL_DEVICE_EXTENSIONS>().find(name) != std::string::npos;
}

// Of a vendor's extension, or 0 without it.
cl_uint attribute(const cl::Device& device, std::string_view extension, cl_device_info name) {
  cl_uint value = 0;
  if (has_extension(device, extension)) device.getInfo(name, &value);
  return value;
}

constexpr std::string_view kAmdAttributes = "cl_amd_device_attribute_query";
constexpr std::string_view kNvidiaAttributes = "cl_nv_device_attribute_query";
constexpr cl_device_info kPreferredGroupMultiple = 0x1067;  // of OpenCL 3

// Intel's compiler chooses among these sizes for each kernel.
int least_intel_sub_group(const cl::Device& device) {
  std::vector<size_t> sizes;
  if (has_extension(device, "cl_intel_required_subgroup_size")) device.getInfo(CL_DEVICE_SUB_GROUP_SIZES_INTEL, &sizes);
  return sizes.empty() ? 0 : static_cast<int>(std::min<size_t>(std::ranges::min(sizes), 32));
}

SubGroups sub_groups_of(const cl::Device& device, const Quirks& quirks) {
  if (attribute(device, kNvidiaAttributes, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) >= 3) return {Shuffles::kNvidia, 32};
  if (attribute(device, kAmdAttributes, CL_DEVICE_WAVEFRONT_WIDTH_AMD) >= 32) return {Shuffles::kAmd, 32};
  size_t size = least_intel_sub_group(device);
  if (size > 1 && has_extension(device, "cl_intel_subgroups")) return {Shuffles::kIntel, static_cast<int>(size)};
  if (!has_extension(device, "cl_khr_subgroup_shuffle")) return {};
  if (size == 0 && device.getInfo(kPreferredGroupMultiple, &size) == CL_SUCCESS)
    size = std::min<size_t>(size, quirks.least_sub_group);
  return size > 1 ? SubGroups{Shuffles::kKhronos, static_cast<int>(std::bit_floor(std::min<size_t>(size, 32)))}
                  : SubGroups{};
}

MatrixUnits matrix_units_of(const cl::Device& device) {
  if (attribute(device, kNvidiaAttributes, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) >= 8) return MatrixUnits::kNvidia;
  if (attribute(device, kAmdAttributes, CL_DEVICE_WAVEFRONT_WIDTH_AMD) == 32) {
    const cl_uint generation = attribute(device, kAmdAttributes, CL_DEVICE_GFXIP_MAJOR_AMD);
    if (generation == 11) return MatrixUnits::kRdna3;
    if (generation == 12) return MatrixUnits::kRdna4;
  }
  if (!has_extension(device, "cl_intel_subgroup_matrix_multiply_accumulate")) return MatrixUnits::kNone;
  return least_intel_sub_group(device) == 8 ? MatrixUnits::kIntel8 : MatrixUnits::kIntel16;
}

// A CPU device is the host's processor, which its driver's compiler may take for an older one.
Dots dots_of_host() {
#ifdef __x86_64__
  // Some of Intel's processors have vdpbf16ps too, but its gain is known only on AMD's.
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")) return Dots::kVnniAndBFloat16;
  return __builtin_cpu_supports("avx512vnni") ? Dots::kVnni : Dots::kX86;
#else
  return Dots::kNone;
#endif
}

Dots dots_of(const cl::Device& device, const Quirks& quirks) {
  if (quirks.takes_host_assembly) return dots_of_host();
  const auto nvidia = [&](cl_device_info name) { return attribute(device, kNvidiaAttributes, name); };
  if (10 * nvidia(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) + nvidia(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV) >= 61)
    return Dots::kNvidia;
  const auto amd = [&](cl_device_info name) { return attribute(device, kAmdAttributes, name); };
  if (amd(CL_DEVICE_GFXIP_MAJOR_AMD) >= 11) return Dots::kRdna3;
  if (amd(CL_DEVICE_GFXIP_MAJOR_AMD) == 10 && amd(CL_DEVICE_GFXIP_MINOR_AMD) >= 3) return Dots::kRdna2;
  if (has_extension(device, "cl_arm_integer_dot_product_accumulate_int8")) return Dots::kArm;
  return has_extension(device, "cl_khr_integer_dot_product") ? Dots::kKhronos : Dots::kNone;
}

// A core is what a work-group runs on. Intel's GPUs count the execution units within their cores instead.
int64_t cores_of(const cl::Device& device, DeviceKind kind) {
  cl_uint units_per_core = 1;
  if (kind != DeviceKind::kCpu && has_extension(device, "cl_intel_device_attribute_query")) {
    device.getInfo(CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL, &units_per_core);
  }
  return std::max(device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>() / std::max(units_per_core, 1U), 1U);
}

// Linux ends a job after 500 ms on Panfrost, and after some seconds on other GPUs. The slowest core of each kind takes
// about 150 ms for this much.
int64_t launch_work_of(DeviceKind kind, int64_t cores) {
  if (kind == DeviceKind::kDiscreteGpu) return cores << 33;
  return kind == DeviceKind::kIntegratedGpu ? cores << 30 : INT64_MAX;
}

DeviceInfo describe(const cl::Platform& platform, const cl::Device& device) {
  const Quirks quirks = quirks_of(platform(), device());
  const DeviceKind kind = kind_of(device, quirks);
  const int64_t cores = cores_of(device, kind);
  // Linux lends an AMD APU up to half of the system's memory, beside what the firmware has set aside.
  const int64_t lent = total_system_memory() / 2;
  const int64_t memory =
      static_cast<int64_t>(device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>()) + (quirks.hides_shared_memory ? lent : 0);
  // A CPU driver without vectors of its own spreads work-items over the lanes, as a GPU does.
  const cl_uint lanes = device.getInfo<CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT>();
  const cl_device_fp_config rounding = device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>();
  const size_t group =
      std::min(device.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>(), device.getInfo<CL_DEVICE_MAX_WORK_ITEM_SIZES>().at(0));
  const Capabilities capabilities{
      .style = kind == DeviceKind::kCpu && lanes > 1 ? KernelStyle::kCpu : KernelStyle::kGpu,
      .compute_units = cores,
      .vector_width = std::bit_floor(std::clamp(lanes, 4U, 16U)),
      .work_group = std::min(static_cast<int64_t>(group), quirks.largest_group),
      .local_memory = static_cast<int64_t>(device.getInfo<CL_DEVICE_LOCAL_MEM_SIZE>()),
      .buffer = static_cast<int64_t>(device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
      .memory = memory,
      .launch_work = launch_work_of(kind, cores),
      .most_buffers = quirks.most_buffers,
      .float64 = has_extension(device, "cl_khr_fp64"),
      .exact_division = (rounding & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0,
      .sub_groups = sub_groups_of(device, quirks),
      .matrix_units = matrix_units_of(device),
      .dots = dots_of(device, quirks)};
  DeviceInfo info{
      .id = device(),
      .platform_id = platform(),
      .kind = kind,
      .name = std::string(trimmed(device.getInfo<CL_DEVICE_NAME>())),
      .platform = platform.getInfo<CL_PLATFORM_NAME>(),
      .version = fmt::format("{}, driver {}", device.getInfo<CL_DEVICE_VERSION>(), device.getInfo<CL_DRIVER_VERSION>()),
      .quirks = quirks,
      .capabilities = capabilities,
      .own_memory = quirks.sets_memory_aside ? std::max<int64_t>(memory - lent, 0) : 0};
  info.capabilities.tuning = parse_tuning(read_text(info.saved_file(".tuning")));
  return info;
}

// Cards of one model differ by a few megabytes, and should keep the driver's order.
std::pair<DeviceKind, int64_t> rank_of(const DeviceInfo& info) {
  constexpr int64_t kGiB = 1 << 30;
  return {info.kind, info.kind > DeviceKind::kIntegratedGpu ? 0 : -((info.capabilities.memory + kGiB / 2) / kGiB)};
}

}  // namespace

std::filesystem::path DeviceInfo::saved_file(std::string_view extension) const {
  std::filesystem::path file = file_of_model(model(), extension);
  // Earlier releases named it after the device's whole name.
  const std::filesystem::path earlier = file_of_model(platform + "\n" + name, extension);
  std::error_code error;
  if (std::filesystem::exists(file, error) || !std::filesystem::exists(earlier, error)) return file;
  std::filesystem::rename(earlier, file, error);
  return std::filesystem::exists(file, error) ? file : earlier;
}

std::vector<DeviceInfo> discover_devices() {
  set_driver_environment();
  // A broken driver must not hide the working ones, so a failed query just gives an empty list.
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<DeviceInfo> found;
  for (const cl::Platform& platform : platforms) {
    for (cl_device_id id : devices_of(platform())) {
      const cl::Device device(id, true);
      if (!usable(device)) continue;
      const DeviceInfo info = describe(platform, device);
      found.insert(std::ranges::upper_bound(found, rank_of(info), {}, rank_of), info);
    }
  }
  for (DeviceInfo& info : found)
    info.capabilities = with_overrides(info.capabilities, setting(kOverrideVariable).value_or(""));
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
  const std::string text = normalized(*visible);
  if (text == "-1") return chosen;  // CUDA's way to say "none"
  for (const std::string_view entry : split(text, ",; []")) {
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
