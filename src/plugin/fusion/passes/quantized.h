#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// A predictor's quantised weights become floats once, which the later passes can fuse and pack.
void dequantize_weights(Graph& graph);

}  // namespace paddle_opencl::plugin
