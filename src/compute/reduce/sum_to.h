#pragma once

#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

// Undoes broadcasting, as gradients must: sums over the axes along which `to` would broadcast to the first input.
// The term is elementwise, and has one result.
void sum_to(const Target& target, Formula term, const Operands& inputs, const View& to);
void sum_to(const Target& target, const View& from, const View& to);

}  // namespace paddle_opencl::compute
