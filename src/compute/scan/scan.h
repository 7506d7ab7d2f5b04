#pragma once

#include "compute/core/target.h"
#include "compute/formula/named.h"

namespace paddle_opencl::compute {

struct Scan {
  bool exclusive = false;  // whether each result leaves out its own element
  bool reverse = false;
};

// Runs a formula whose steps are one pass along an axis. Its results see what has been combined up to their element.
// Tensors have the full rank, and an output may be an input. T is `math`, or by default the first input's math type.
void scan(const Target& target, const Scan& form, Formula formula, Operands inputs, int axis, Operands outputs,
          std::optional<DType> math = std::nullopt);

template <NamedCall Call>
void scan(const Target& target, const Scan& form, const Call& call, int axis, const typename Call::Results& outputs,
          std::optional<DType> math = std::nullopt) {
  scan(target, form, call.formula, call.operands(), axis, outputs.per_element(), math);
}

// Along the middle one of three axes, in the math type of `to`.
void running_sum(const Target& target, const Scan& form, const View& from, const View& to);
// The int64 running sums of a vector.
Temporary running_sums(const Target& target, const View& vector, const Scan& form = {});
// No part of a product overflows or underflows, unless the result does.
void running_product(const Target& target, const Scan& form, const View& from, const View& to);

}  // namespace paddle_opencl::compute
