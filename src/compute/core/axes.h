#pragma once

#include <array>

#include "compute/core/view.h"

namespace paddle_opencl::compute {

inline constexpr int kMaxOperands = 20;

// One loop of a nest that steps through several operands together.
struct Axis {
  int64_t size = 1;
  std::array<int64_t, kMaxOperands> strides{};
};
using Axes = FixedVector<Axis, kMaxRank>;

// The stride of `view` along `axis` of a broadcast shape of rank `rank`.
int64_t broadcast_stride(const View& view, int axis, int rank);
// How far apart an operand's elements lie along an axis; along one that it does not vary on, infinitely far.
int64_t spacing(const Axis& axis, int operand);

// The same elements in as few loops as possible, innermost first, in the memory order of operand `lead`.
Axes simplified(const Axes& axes, int lead);
int64_t count(const Axes& axes);

using Offsets = FixedVector<int64_t, kMaxOperands>;
using AxisGroups = std::initializer_list<std::pair<const Axes&, int>>;
// Adds the Geometry of operands.cl: each operand's first element, then each group of axes, padded to its rank.
void add_geometry(Arguments& arguments, const Offsets& offsets, AxisGroups groups);

}  // namespace paddle_opencl::compute
