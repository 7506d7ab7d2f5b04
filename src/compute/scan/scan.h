#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

struct Scan {
  bool product = false;    // or else a sum
  bool exclusive = false;  // whether each result leaves out its own element
  bool reverse = false;
};

// Running sums or products along the middle one of three axes, in the math type of `to`, which may be `from`.
void scan(const Target& target, const Scan& form, const View& from, const View& to);

// The int64 positions, in a dense tensor, of the elements that are not zero. It waits for their number.
Temporary nonzero_positions(const Target& target, const View& x);
// The same as a row of coordinates for each.
Temporary nonzero_coordinates(const Target& target, const View& x);
// A row of coordinates for each position in a dense tensor of this shape.
Temporary coordinates_of(const Target& target, const View& positions, const Dims& shape);

}  // namespace paddle_opencl::compute
