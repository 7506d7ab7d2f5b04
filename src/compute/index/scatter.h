#pragma once

#include "compute/index/selection.h"

namespace paddle_opencl::compute {

// What becomes of several values for one element, which count in the row-major order of the keys.
enum class Merge : uint8_t { kLast, kSum, kProduct, kMax, kMin };

struct Scatter {
  Merge merge = Merge::kLast;
  bool with_old = true;   // whether what the element held takes part, except with kLast
  bool distinct = false;  // promises that no key repeats, which saves a sort
  Output weights;         // a factor for each key, in the math type
};

// Writes `values`, which broadcast to the selection's shape, through it. The order of a sum depends only on the keys.
void scatter(const Target& target, const Selection& to, const View& values, const Scatter& how = {});

}  // namespace paddle_opencl::compute
