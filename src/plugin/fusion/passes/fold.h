#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// Lets the readers of `sums` have sums * factors + terms, with one of each for each index of the last axis. Constant
// factors and terms that follow move into these.
void scale_channels(Graph& graph, Value sums, const std::vector<double>& factors, const std::vector<double>& terms);

}  // namespace paddle_opencl::plugin
