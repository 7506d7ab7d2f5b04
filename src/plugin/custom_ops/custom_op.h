#pragma once

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/backends/context_pool.h"
#include "plugin/registry.h"

namespace paddle_opencl::plugin {

inline DenseTensor& dense(const paddle::Tensor& tensor) { return *static_cast<DenseTensor*>(tensor.impl().get()); }

// Runs a custom operator's body on the current stream of the device that holds its first argument, which has a name.
template <Name Op, class Body>
void run_custom_op(const paddle::Tensor& first, std::string_view name, const Body& body) {
  static Operation& counted = operation(Op.view());
  try {
    const OperationScope scope(counted);
    require(first.is_dense_tensor() && first.place().GetDeviceType() == kDeviceType, "{} must be on the device", name);
    body(Context(*static_cast<phi::CustomContext*>(phi::DeviceContextPool::Instance().Get(first.place()))));
  } catch (...) {
    rethrow_for_paddle(Op.view());
  }
}

}  // namespace paddle_opencl::plugin
