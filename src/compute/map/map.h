#pragma once

#include "compute/core/target.h"
#include "compute/formula/formula.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// Applies a formula to each element. Inputs broadcast to the outputs' shape and may overlap them in any way. T is
// `math`, or by default the math type of the first input.
void map(const Target& target, Formula formula, const Operands& inputs, const Operands& outputs,
         std::optional<DType> math = std::nullopt);

// The identity, on views of one shape and one unsigned dtype. It transposes in tiles where that pays.
void move_bits(const Target& target, const View& from, const View& to);

}  // namespace paddle_opencl::compute
