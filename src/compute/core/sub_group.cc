#include "compute/core/sub_group.h"

#include "compute/core/config.h"
#include "compute/core/sub_group.cl.h"
#include "compute/core/sub_group_check.cl.h"
#include "device/device.h"

namespace paddle_opencl::compute {

SubGroups usable_sub_groups(const Target& target) {
  const Capabilities& device = target.capabilities();
  if (device.cpu_style() || device.sub_groups.size == 1) return {};
  const auto checks = [&] {
    return std::vector<Source>{{.kernel_name = "check_sub_groups",
                                .text = fmt::format("{}{}{}", prelude({.math = DType::kInt32, .group = kCheckGroup}),
                                                    sub_group_source(device.sub_groups), source::sub_group_check)}};
  };
  return target.stream().device().feature_checks().works(Feature::kSubGroups, checks) ? device.sub_groups : SubGroups{};
}

std::string sub_group_source(SubGroups sub_groups) {
  constexpr auto kNames = std::to_array({"NONE", "KHRONOS", "INTEL", "AMD", "NVIDIA"});
  return fmt::format("#define SHUFFLES_{}\n#define SUB_GROUP_SIZE {}\n{}",
                     kNames.at(static_cast<size_t>(sub_groups.shuffles)), sub_groups.size, source::sub_group);
}

}  // namespace paddle_opencl::compute
