#pragma once

#include "compute/core/dtype.h"

namespace paddle_opencl::compute {

// What order_key() needs to know of a dtype, and the bits to flip in its keys.
struct Order {
  uint64_t sign_bit = 0;
  uint64_t infinity = 0;
  uint64_t flip = 0;
};

Order order_of(DType dtype, bool descending);

}  // namespace paddle_opencl::compute
