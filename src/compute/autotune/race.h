#pragma once

#include "compute/autotune/choice.h"

namespace paddle_opencl::compute {

// Times the options on the work's own tensors, and returns the fastest that gives the answer of `usual`. The results
// are left as they were found.
int race(const Target& target, const Choice& choice, std::span<const View> results, int usual);

}  // namespace paddle_opencl::compute
