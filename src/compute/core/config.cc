#include "compute/core/config.h"

#include <bit>

#include "compute/core/convert.cl.h"
#include "compute/core/prelude.cl.h"
#include "compute/core/task_params.cl.h"
#include "device/driver/quirks.cl.h"
#include "device/stream/fault_params.cl.h"

namespace paddle_opencl::compute {
namespace {

// Leaves room for the steps that loops take past their last element.
constexpr int64_t kIndex32Limit = int64_t{1} << 30;
// Below this, waking another core costs more than it saves.
constexpr int64_t kCostPerCpuGroup = 32768;
// Several groups per core even out cores that other threads are using.
constexpr int64_t kCpuGroupsPerUnit = 8;

constexpr int64_t kLargestCache = 32 << 20;

bool is_narrow_float(DType dtype) { return is_float(dtype) && size_of(dtype) < 4; }

}  // namespace

KernelConfig config_for(const Capabilities& device, DType math, int64_t reach) {
  require_arithmetic(device, math);
  if (device.cpu_style()) {
    const int64_t width = std::max<int64_t>(device.vector_width * 4 / std::max(size_of(math), 4), 4);
    return {.style = KernelStyle::kCpu, .math = math, .width = static_cast<int>(width)};
  }
  return {.style = KernelStyle::kGpu,
          .math = math,
          .group = static_cast<int>(std::bit_floor<uint64_t>(std::min(device.work_group, device.tuning.group))),
          .index32 = device.index32 && reach < kIndex32Limit};
}

int64_t largest_index(const View& view) { return std::max(view.size(), view.highest() - view.lowest()); }

void require_arithmetic(const Capabilities& device, DType dtype) {
  if (math_type(dtype) == DType::kFloat64 && !device.float64) {
    fail(ErrorKind::kUnsupported,
         "this OpenCL device has no float64 arithmetic: float64 tensors can only be copied, cast, filled and added");
  }
}

bool outgrows_cache(const View& result) { return result.size() * size_of(result.dtype) >= kLargestCache; }

int64_t cpu_groups(const Capabilities& device, int64_t cost) {
  const int64_t groups = std::clamp<int64_t>(cost / kCostPerCpuGroup, 1, device.compute_units * kCpuGroupsPerUnit);
  return groups < device.compute_units ? groups : groups / device.compute_units * device.compute_units;
}

std::string prelude(const KernelConfig& config) {
  return fmt::format(
      "#define CPU_STYLE {:d}\n#define FLUSHES_BFLOAT16 {:d}\n#define FLOATING {:d}\n#define IS_FLOAT32 {:d}\n#define "
      "S {}\n#define W {}\n#define "
      "GROUP {}\ntypedef {} "
      "Index;\n{}{}{}{}{}",
      config.cpu_style(), config.flushes_bfloat16, is_float(config.math), config.math == DType::kFloat32,
      info(config.math).opencl, config.width, config.group, config.index32 ? "int" : "long", source::quirks,
      source::fault_params, source::task_params, source::prelude, source::convert);
}

std::string prelude(const KernelConfig& config, DType input, DType output) {
  return prelude(config) + accessors(config, "", input) + accessors(config, "_out", output);
}

std::string accessors(const KernelConfig& config, std::string_view suffix, DType stored) {
  // Floats become int8 here only as levels, which are within its range.
  const bool are_levels = stored == DType::kInt8 && config.math == DType::kFloat32;
  return fmt::format("#define BITS{0} {1}\nDEFINE_STORED({0}, {1}, {2}, {3})\n{4}", suffix,
                     info(bits_type(stored)).opencl, converted(math_type(stored), config.math, decoded(stored, "bits")),
                     are_levels ? "to_level(value)" : encoded(config.math, stored, "value"),
                     are_levels && suffix == "_out" ? "#define STORES_LEVELS\n" : "");
}

void add_number(Arguments& arguments, DType math, double number) {
  if (is_float(math)) {
    if (math == DType::kFloat64) {
      arguments.add(number);
    } else {
      arguments.add(static_cast<float>(number));
    }
  } else {
    if (size_of(math) == 8) {
      arguments.add(static_cast<int64_t>(number));
    } else {
      arguments.add(static_cast<int32_t>(number));
    }
  }
}

std::string decoded(DType stored, std::string_view bits) {
  if (is_narrow_float(stored)) return fmt::format("from_{}({})", info(stored).name, bits);
  return converted(stored, math_type(stored), fmt::format("AS({}, {})", info(stored).opencl, bits));
}

std::string converted(DType from, DType to, std::string_view value) {
  if (from == to) return std::string(value);
  if (is_float(from) && !is_float(to)) {
    const DType wide = math_type(to);
    return converted(wide, to, fmt::format("{}_from_{}({})", info(wide).opencl, info(from).opencl, value));
  }
  return fmt::format("CONVERT({}, {})", info(to).opencl, value);
}

std::string encoded(DType from, DType stored, std::string_view value) {
  if (stored == DType::kBool) return fmt::format("(CONVERT(uchar, ({}) != 0) & (uchar)ONE)", value);
  if (!is_narrow_float(stored)) {
    return fmt::format("AS({}, {})", info(bits_type(stored)).opencl, converted(from, stored, value));
  }
  if (from == DType::kFloat32) return fmt::format("to_{}({})", info(stored).name, value);
  const DType wide = from == DType::kInt32 || from == DType::kUInt32 ? DType::kInt64 : from;
  return fmt::format("to_{}(odd_float_from_{}({}))", info(stored).name, info(wide).opencl,
                     converted(from, wide, value));
}

}  // namespace paddle_opencl::compute
