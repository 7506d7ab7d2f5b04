#pragma once

#include "compute/formula/binding.h"

namespace paddle_opencl::compute {

struct ReduceVariant {
  bool along;  // whether vectors run along a row, or across neighbouring rows
  int kept_rank;
  int reduced_rank;
  int per_element;  // how many of the outputs
  Signature signature;
  SubGroups sub_groups;

  Source source() const;
  friend auto operator<=>(const ReduceVariant&, const ReduceVariant&) = default;
};

}  // namespace paddle_opencl::compute
