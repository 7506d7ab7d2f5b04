#pragma once

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

struct Nucleus {
  Operand seed;  // like the next two, a number or a column
  Operand mass;
  Operand least;    // a smaller probability is never drawn, unless it is its row's largest
  bool whole_last;  // whether the probability that crosses `mass` counts in full
  uint64_t offset = 0;
};

// Draws a place in each row of a dense matrix of probabilities, from the largest ones that add up to a mass, without
// sorting. Rows with a seed of their own do not depend on where they stand. `places` is a dense int64 column.
void draw_from_nucleus(const Target& target, const Nucleus& nucleus, const View& probabilities, const View& places);

}  // namespace paddle_opencl::compute
