#pragma once

#include "paddle/pir/include/core/operation.h"

namespace paddle_opencl::plugin {

// Paddle ends every predictor's passes with its own change of layout. That refuses a concatenation along any axis but
// the channels, and rewrites constants that other ops share. From now on it leaves marked modules alone.
void guard_layouts();
void mark_layout_as_chosen(pir::Operation& module);
// Each of them leaves that mark.
bool has_had_our_passes(const pir::Operation& module);

}  // namespace paddle_opencl::plugin
