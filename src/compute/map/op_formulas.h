#pragma once

#include <array>
#include <string_view>

#include "compute/core/dtype.h"

namespace paddle_opencl::compute {

// An elementwise op, by Paddle's name, with parameters in the order of Paddle's kernel. The gradients of an op on two
// tensors are NAME_dx and NAME_dy.
struct OpFormulas {
  std::string_view name;
  std::string_view real;
  std::string_view complex = {};
  std::string_view integer = {};  // if the real form does not do

  constexpr std::string_view for_type(DType dtype) const {
    if (is_complex(dtype) && !complex.empty()) return complex;
    return is_float(dtype) || integer.empty() ? real : integer;
  }
};

}  // namespace paddle_opencl::compute
