#pragma once

#include <array>

#include "compute/formula/syntax.h"

namespace paddle_opencl::compute {

// An elementwise op, by Paddle's name, with parameters in the order of Paddle's kernel. The gradients of an op on two
// tensors are NAME_dx and NAME_dy; they have no steps, as they may be summed.
struct OpFormulas {
  std::string_view name;
  Formula real;
  Formula complex = {};
  Formula integer = {};  // if the real form does not do

  constexpr Formula for_type(DType dtype) const {
    if (is_complex(dtype) && !complex.empty()) return complex;
    return is_float(dtype) || integer.empty() ? real : integer;
  }
};

}  // namespace paddle_opencl::compute
