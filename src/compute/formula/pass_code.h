#pragma once

#include "compute/core/sub_group.h"
#include "compute/formula/emitter.h"

namespace paddle_opencl::compute {

// That any one pass combines.
int64_t most_values(const Tree& tree);
// The local memory in which each work-item exchanges one lane of any pass's values.
int64_t exchange_bytes(const Tree& tree, DType math);

// combiners.cl, and for each pass P the macros that it needs. Their `a`, `b` and `to` are prefixes of variables:
//   VALUES_P(f, a, b)  calls f(type, number in the pass, name, start, a, b) for each value
//   MERGE_P(to, a, b)
//   TERMS_P(a)         loads an element, and sets the values to its own
std::string pass_code(const Emitter& emitter, DType math, SubGroups sub_groups);

}  // namespace paddle_opencl::compute
