#pragma once

#include <string>

#include "compute/core/config.h"
#include "compute/core/target.h"

namespace paddle_opencl::compute {

// What planning must know of a family of matrix units. units.cl has the interface of the kernels.
struct UnitShape {
  int lanes;          // work-items in a sub-group
  int rows, columns;  // of a fragment of sums
  int item_columns;   // in how many of those a work-item has sums
  int right_words;    // registers of a work-item for a Right
  int panel;          // elements of a slab's row that lie together
  bool transposes;    // whether a fragment can be loaded from a slab that does not lie along k
  bool copies_ahead;  // whether local memory can be filled without registers

  // Of a slab with `runs` rows of `length` elements. A multiple of 16.
  int64_t slab_bytes(int64_t runs, int64_t length) const {
    return 2 * (length / panel) * (runs * (panel + (transposes ? 0 : 1)) + 8);
  }
};

const UnitShape& shape_of(MatrixUnits units);

// Those that may multiply this dtype, which is a 16-bit float or int8: none in the CPU style, with matrix_units=0, or
// if they fail their check.
MatrixUnits usable_matrix_units(const Target& target, DType dtype);

// units.cl and the family's file, to follow the prelude.
std::string units_source(MatrixUnits units, DType dtype);

// Of a kernel that uses them. If the driver cannot build it, it is not launchable, and the units go off.
Fit fit_on_units(Kernel& kernel);

}  // namespace paddle_opencl::compute
