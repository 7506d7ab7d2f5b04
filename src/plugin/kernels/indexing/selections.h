#pragma once

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::plugin {

// Steps that the gradients of indexing kernels share.

// A value that is assigned may have more axes than its place, if they have size 1.
inline compute::View fitted(compute::View value, int rank) {
  while (value.rank() > rank && value.shape[0] == 1) value = value.at(0, 0);
  return value;
}

// The gradient of a gather.
inline void add_to_zeros(const compute::Target& target, const compute::Selection& to, const compute::View& values) {
  compute::scatter(target, to, values, {.merge = compute::Merge::kSum, .with_old = false});
}

// The gradient of a scatter for its values, which were broadcast.
inline void gather_sum(const compute::Target& target, const compute::Selection& from, const compute::View& to) {
  const compute::View values = fitted(to, from.base.rank());
  if (values.with_rank(from.base.rank()).shape == from.shape() && to.dtype == from.base.dtype) {
    compute::gather(target, from, values);
    return;
  }
  const compute::Temporary all = target.temporary(from.base.dtype, from.shape());
  compute::gather(target, from, all);
  compute::sum_to(target, all, values);
}

// The gradient of an assignment for what it overwrote.
inline void erase(const compute::Target& target, const compute::Selection& overwritten) {
  const compute::Temporary nothing = target.temporary(overwritten.base.dtype, {});
  compute::zero(target, nothing);
  compute::scatter(target, overwritten, nothing);
}

}  // namespace paddle_opencl::plugin
