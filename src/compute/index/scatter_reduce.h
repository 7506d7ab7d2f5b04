#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Sends each value to the place that its index names along one axis.
struct ScatterReduce {
  enum class Kind : uint8_t { kAssign, kSum, kMean, kProduct, kMax, kMin };
  Kind kind;
  bool with_old;
  View index;  // of the values' shape
  int axis;
};

void scatter_reduce(const Target& target, const ScatterReduce& form, const View& values, const View& x);
// `dx` holds dy already. Ties for a maximum or minimum share the gradient, and an overwritten value has none.
void scatter_reduce_grad(const Target& target, const ScatterReduce& form, const View& x, const View& values,
                         const View& y, const View& dy, const Output& dx, const Output& dvalues);

}  // namespace paddle_opencl::compute
