#include "compute/core/host_tensor.h"

namespace paddle_opencl::compute {

HostTensor permuted(const HostTensor& tensor, const Dims& order) {
  const View from =
      View{.shape = tensor.shape, .strides = dense_strides(tensor.shape)}.with_rank(order.size()).permuted(order);
  if (from.dense()) return {.shape = from.shape, .values = tensor.values};
  const auto [buffer, offset, dtype, shape, strides] = from.with_rank(4);
  HostTensor result{.shape = from.shape, .values = std::vector<float>(tensor.values.size())};
  for (int64_t line = 0; line < shape[0] * shape[1] * shape[2]; ++line) {
    const int64_t start = line / shape[2] / shape[1] * strides[0] + line / shape[2] % shape[1] * strides[1] +
                          line % shape[2] * strides[2];
    for (int64_t i = 0; i < shape[3]; ++i) result.values[line * shape[3] + i] = tensor.values[start + i * strides[3]];
  }
  return result;
}

}  // namespace paddle_opencl::compute
