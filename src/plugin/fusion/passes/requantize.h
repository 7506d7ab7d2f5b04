#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// Shortens the way from an int8 layer's sums to the next layer's levels.

// Lets the readers of `sums` have sums * factors + terms, with one of each for each index of the last axis. Constant
// factors and terms that follow move into these.
void scale_channels(Graph& graph, Value sums, const std::vector<double>& factors, const std::vector<double>& terms);
// Moves the constant factors and terms before `clip(round(...))` into those of the int8 layers that feed it. They pass
// through sums, through a relu whose work the clip does anyway, and through a max pool, which then takes the levels.
void fold_into_levels(Graph& graph, Op clip);

}  // namespace paddle_opencl::plugin
