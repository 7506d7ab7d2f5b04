#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// These compare as NumPy does: NaN is the largest number, and the two zeros are equal.

// The int64 positions that sort x along an axis, in a view of x's shape. Equal elements keep their order.
Temporary sorting_order(const Target& target, const View& x, int axis, bool descending = false);

// Where each value would go in its row of `sorted`. All are dense; `sorted` is one row, or has the values' rows.
void search_sorted(const Target& target, const View& sorted, const View& values, bool after_equals, const View& places);

// The distinct columns of a matrix, in lexicographic order. All are int64.
struct Distinct {
  Temporary first;    // where each first stands
  Temporary counts;   // how often it does
  Temporary inverse;  // for each column, which of them it is
};
Distinct distinct_columns(const Target& target, const View& matrix);

}  // namespace paddle_opencl::compute
