#include "device/driver/capabilities.h"

#include <algorithm>

#include "device/error.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

bool apply(Capabilities& capabilities, std::string_view name, std::string_view text) {
  const bool is_size = name == "memory" || name == "local_memory" || name == "buffer";
  const int64_t number = (is_size ? to_bytes(text) : to_choice(text)).value_or(-1);
  const auto lower = [&](int64_t& limit, int64_t least) {
    limit = std::min(limit, number);
    return number >= least;
  };
  const auto switch_off = [&](bool& feature) {
    feature = feature && number != 0;
    return number == 0 || number == 1;
  };
  if (name == "shape") {
    capabilities.style = text == "cpu" ? KernelStyle::kCpu : KernelStyle::kGpu;
    return text == "cpu" || text == "gpu";
  }
  if (name == "vector_width") {
    capabilities.vector_width = number;
    return number == 4 || number == 8 || number == 16;
  }
  if (name == "memory") {
    capabilities.memory = number;
    return number >= 1 << 20;
  }
  if (name == "work_group") return lower(capabilities.work_group, 64);
  if (name == "local_memory") return lower(capabilities.local_memory, 32768);
  if (name == "buffer") return lower(capabilities.buffer, 1 << 20);
  if (name == "launch_work") return lower(capabilities.launch_work, 1 << 10);
  if (name == "builders") return lower(capabilities.builders, 1);
  if (name == "float64") return switch_off(capabilities.float64);
  if (name == "index32") return switch_off(capabilities.index32);
  if (name == "sub_groups") {
    if (number == 0) capabilities.sub_groups = {};
    return number == 0 || number == 1;
  }
  if (name == "dots") {
    if (number == 0) capabilities.dots = Dots::kNone;
    return number == 0 || number == 1;
  }
  return set_knob(capabilities.tuning, name, text);
}

}  // namespace

Capabilities with_overrides(Capabilities capabilities, std::string_view settings) {
  const std::string text = normalized(settings);
  for (const std::string_view entry : split(text, ",;\n")) {
    const auto sides = split(entry, "=");
    require(sides.size() == 2 && apply(capabilities, sides[0], sides[1]),
            "{} has '{}', but takes shape=cpu|gpu, vector_width=4|8|16, work_group=N (from 64), local_memory=BYTES "
            "(from 32768), buffer=BYTES and memory=BYTES (from 1048576), launch_work=N (from 1024), builders=N, "
            "float64=0, index32=0, "
            "sub_groups=0, dots=0 and the lines of a tuning file",
            kOverrideVariable, entry);
  }
  return capabilities;
}

}  // namespace paddle_opencl
