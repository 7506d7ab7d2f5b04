#pragma once

#include <vector>

#include "compute/gemm/problem.h"

namespace paddle_opencl::compute::gemm {

// contract(), for real operands that are not empty and lie apart from c.
void multiply(const Target& target, const View& a, const View& b, const View& c, const Extras& extras = {});
void multiply(const Target& target, const Problem& problem);

std::vector<std::string_view> candidate_names();

}  // namespace paddle_opencl::compute::gemm
