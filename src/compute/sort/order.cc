#include "compute/sort/order.h"

#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

// The bits of infinity, which NaNs exceed. Integers have none.
uint64_t infinity_bits(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x7c00;
    case DType::kBFloat16:
      return 0x7f80;
    case DType::kFloat32:
      return 0x7f800000;
    case DType::kFloat64:
      return 0x7ff0000000000000;
    default:
      require(is_integral(dtype), "{} has no order", info(dtype).name);
      return 0;
  }
}

}  // namespace

Order order_of(DType dtype, bool descending) {
  const int bits = 8 * size_of(dtype);
  const bool is_signed = info(dtype).name.front() != 'u';
  return {.sign_bit = is_signed ? uint64_t{1} << (bits - 1) : 0,
          .infinity = infinity_bits(dtype),
          .flip = descending ? UINT64_MAX >> (64 - bits) : 0};
}

}  // namespace paddle_opencl::compute
