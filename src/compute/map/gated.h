#pragma once

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// The activations of feed-forward layers. One whose name ends in "glu" multiplies values by activated gates.

// Without a second tensor, x has the gates and then the values along its last axis.
std::pair<View, View> gates_and_values(const View& x, const Output& y = {});

// Of x * scales + bias. Those two are numbers, or as long as x's last axis.
void activate(const Target& target, std::string_view name, const View& x, const Operand& scales, const Operand& bias,
              const View& y);

}  // namespace paddle_opencl::compute
