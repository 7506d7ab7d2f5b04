#pragma once

#include "compute/attention/plan.h"

namespace paddle_opencl::compute::attention {

// Of the plan's first kernel that does not fit, or else of its last.
Fit fit_of(const Target& target, const Pass& pass, const Plan& plan);
void run(const Target& target, const Pass& pass, const Plan& plan);

}  // namespace paddle_opencl::compute::attention
