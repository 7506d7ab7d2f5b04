#pragma once

#include "compute/formula/binding.h"
#include "compute/formula/tree.h"

namespace paddle_opencl::compute {

// A sum of calls, such as exp, that a result makes again. Null if there is none.
const Variable* costly_sum(const Tree& tree);

struct ReduceVariant {
  bool along;  // whether vectors run along a row, or across neighbouring rows
  int kept_rank;
  int reduced_rank;
  int per_element;  // how many of the outputs
  Signature signature;
  SubGroups sub_groups;
  bool writes_early = false;  // whether its one pass writes the results for each element too
  bool held = false;          // whether a row stays from pass to pass: in a GPU's registers, or its costly_sum on a CPU
  bool batched = false;

  Source source() const;
  friend auto operator<=>(const ReduceVariant&, const ReduceVariant&) = default;
};

}  // namespace paddle_opencl::compute
