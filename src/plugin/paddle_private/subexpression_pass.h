#pragma once

#include <memory>

#include "paddle/pir/include/pass/pass.h"

namespace paddle_opencl::plugin {

// Paddle's `common_subexpression_elimination_pass` merges two reads of a tensor, though a write lies between them. This
// one leaves a program with such writes alone.
std::unique_ptr<pir::Pass> make_subexpression_pass();
// From now on it stands in for Paddle's own in a predictor that has had our passes.
void confine_subexpression_pass();

}  // namespace paddle_opencl::plugin
