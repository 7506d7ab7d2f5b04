#pragma once

#include "paddle/phi/api/ext/op_meta_info.h"
#include "plugin/registry.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {

inline DenseTensor& dense(const paddle::Tensor& tensor) { return *static_cast<DenseTensor*>(tensor.impl().get()); }

// Runs a custom operator's body on a device's current stream.
template <Name Op, class Body>
void run_custom_op(const phi::Place& place, const Body& body) {
  static Operation& counted = operation(Op.view());
  try {
    const OperationScope scope(counted);
    body(Context(context_at(place)));
  } catch (...) {
    rethrow_for_paddle(Op.view());
  }
}

}  // namespace paddle_opencl::plugin
