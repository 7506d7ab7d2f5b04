#pragma once

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {

// Steps that the gradients of indexing kernels share.

// A value that is assigned may have more axes than its place, if they have size 1.
inline View fitted(View value, int rank) {
  while (value.rank() > rank && value.shape[0] == 1) value = value.at(0, 0);
  return value;
}

// The gradient of a gather.
inline void add_to_zeros(const Target& target, const Selection& to, const View& values) {
  scatter(target, to, values, {.merge = Merge::kSum, .with_old = false});
}

// The gradient of a scatter for its values, which were broadcast.
inline void gather_sum(const Target& target, const Selection& from, const View& to) {
  const View values = fitted(to, from.base.rank());
  if (values.with_rank(from.base.rank()).shape == from.shape() && to.dtype == from.base.dtype) {
    gather(target, from, values);
    return;
  }
  const Temporary all = gathered(target, from);
  sum_to(target, all, values);
}

// The gradient of an assignment for what it overwrote.
inline void erase(const Target& target, const Selection& overwritten) {
  const Temporary nothing = zeros(target, overwritten.base.dtype, {});
  scatter(target, overwritten, nothing);
}

}  // namespace paddle_opencl::compute
