#pragma once

#include <bitset>

#include "compute/core/target.h"
#include "compute/formula/named.h"

namespace paddle_opencl::compute {

// Axes, counted from the front of the first input.
using AxisSet = std::bitset<kMaxRank>;

AxisSet axes_from(int first, int rank);
AxisSet only_axis(int axis);
// The shape of one value per row: `shape` with size 1 on `axes`.
Dims reduced_shape(Dims shape, AxisSet axes);
// The elements in each row.
int64_t row_length(const Dims& shape, AxisSet axes);

// A formula's results in order: first one for each element, then one for each row.
struct Results {
  Operands per_element;
  Operands per_row;  // with size 1 on the row's axes
};

// Runs a formula on each row, a row being the elements along `axes`. Each step that combines is one pass over the row,
// and later steps see its value. The order of a sum depends only on the shapes and the device.
//
// The first input has the full rank and decides the order of the walk. An output may be an input, but may not overlap
// one otherwise. T is `math`, or by default the math type of the first input.
void reduce(const Target& target, Formula formula, const Operands& inputs, AxisSet axes, const Results& results,
            std::optional<DType> math = std::nullopt);

// Two formulas for one function.
struct RowFormulas {
  Formula near;    // for rows that stay in a GPU's registers or a CPU's cache
  Formula online;  // with fewer passes, for those that come from memory each time
};
void reduce(const Target& target, const RowFormulas& formulas, const Operands& inputs, AxisSet axes,
            const Results& results);

// A formula of a file that has a variant `online` is such a pair.
template <NamedCall Call>
void reduce(const Target& target, const Call& call, AxisSet axes, const typename Call::Results& outputs,
            std::optional<DType> math = std::nullopt) {
  const Results results{outputs.per_element(), outputs.per_row()};
  if constexpr (requires { Call::online(); }) {
    if (call.formula == Call::definition() && !math)
      return reduce(target, RowFormulas{call.formula, Call::online()}, call.operands(), axes, results);
  }
  reduce(target, call.formula, call.operands(), axes, results, math);
}

// For a formula with one result for each row, which it returns as a dense tensor of `dtype` with size 1 on `axes`.
Temporary reduced(const Target& target, Formula formula, const Operands& inputs, AxisSet axes, DType dtype,
                  std::optional<DType> math = std::nullopt);

// The largest of some integers, or `least` if that is larger. It waits.
int64_t read_largest(const Target& target, const View& integers, int64_t least = 0);

}  // namespace paddle_opencl::compute
