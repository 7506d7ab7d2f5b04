#pragma once

#include "paddle/phi/api/ext/op_meta_info.h"
#include "plugin/core/registry.h"
#include "plugin/runtime/current.h"

namespace paddle_opencl::plugin {

inline DenseTensor& dense(const paddle::Tensor& tensor) { return *static_cast<DenseTensor*>(tensor.impl().get()); }

// Runs a custom operator's body on a device's current stream.
template <Name Op, class Body>
void run_custom_op(const phi::Place& place, bool in_place, const Body& body) {
  static Operation& counted = operation(Op.view());
  for (Attempts attempts(counted, in_place);;) {
    try {
      body(attempts.context(context_at(place), false));
      return;
    } catch (...) {
      attempts.failed();
    }
  }
}

}  // namespace paddle_opencl::plugin
