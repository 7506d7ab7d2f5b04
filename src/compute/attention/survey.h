#pragma once

#include "compute/attention/pass.h"

namespace paddle_opencl::compute::attention {

struct Surveyed {
  Temporary table;
  Survey survey;
};

// Finds the cells of so many rows of queries by so many keys that the mask hides wholly, by -infinity. There is no
// table if there is no mask, or too little work to pay for a launch.
Surveyed survey_mask(const Target& target, const Pass& pass, int64_t queries, int64_t keys);

// int32 [batch, heads of k, blocks of so many keys, 8]: the rows that each of the two intervals has for all keys of a
// block, and then for any.
Temporary bound_intervals(const Target& target, const Pass& pass, int64_t keys);

}  // namespace paddle_opencl::compute::attention
