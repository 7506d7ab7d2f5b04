#pragma once

#include <string>

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Those that kernels may use: none in the CPU style, or if they fail their check.
SubGroups usable_sub_groups(const Target& target);

// sub_group.cl, to follow the prelude.
std::string sub_group_source(SubGroups sub_groups);

}  // namespace paddle_opencl::compute
