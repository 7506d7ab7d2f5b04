#pragma once

#include "compute/core/claims.cl.h"
#include "compute/core/claims_params.cl.h"
#include "compute/core/config.h"

namespace paddle_opencl::compute {

// The work-items of claims.cl for tasks that together take about `cost` element steps.
int64_t claimants(const Capabilities& device, int64_t count, int64_t cost);
// Adds a kernel's CLAIMS_PARAMETERS, and gives its grid.
Grid add_claims(Arguments& arguments, int64_t count, int64_t claimants);

}  // namespace paddle_opencl::compute
