#pragma once

#include "compute/map/activations.h"
#include "compute/map/arithmetic.h"
#include "compute/map/functions.h"

namespace paddle_opencl::compute {

inline constexpr auto kElementwiseOps = [] {
  std::array<ElementwiseOp, kArithmetic.size() + kFunctions.size() + kActivations.size()> all;
  std::ranges::copy(kActivations, std::ranges::copy(kFunctions, std::ranges::copy(kArithmetic, all.begin()).out).out);
  return all;
}();

// Null if there is none.
constexpr const ElementwiseOp* find_elementwise(std::string_view name) {
  for (const ElementwiseOp& op : kElementwiseOps) {
    if (op.name == name) return &op;
  }
  return nullptr;
}

// A name that is in no table does not compile.
consteval const ElementwiseOp& elementwise(std::string_view name) { return *find_elementwise(name); }

}  // namespace paddle_opencl::compute
