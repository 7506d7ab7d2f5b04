#pragma once

#include "compute/core/target.h"
#include "compute/formula/named.h"

namespace paddle_opencl::compute {

// Applies a formula to each element. Inputs broadcast to the outputs' shape and may overlap them in any way. T is
// `math`, or by default the math type of the first input.
void map(const Target& target, Formula formula, const Operands& inputs, const Operands& outputs,
         std::optional<DType> math = std::nullopt);

template <NamedCall Call>
void map(const Target& target, const Call& call, const typename Call::Results& outputs,
         std::optional<DType> math = std::nullopt) {
  map(target, call.formula, call.operands(), outputs.per_element(), math);
}

// The same for one result, which it returns as a dense tensor of `dtype` in the shape that the inputs broadcast to.
Temporary mapped(const Target& target, Formula formula, const Operands& inputs, DType dtype,
                 std::optional<DType> math = std::nullopt);

template <NamedCall Call>
Temporary mapped(const Target& target, const Call& call, DType dtype, std::optional<DType> math = std::nullopt) {
  return mapped(target, call.formula, call.operands(), dtype, math);
}

// 0, 1, 2 and so on, as int64.
Temporary arange(const Target& target, int64_t count);

// The identity, on views of one shape and one unsigned dtype. It transposes in tiles where that pays.
void move_bits(const Target& target, const View& from, const View& to);

}  // namespace paddle_opencl::compute
