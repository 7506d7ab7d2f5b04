#pragma once

#include "plugin/passes/graph.h"

namespace paddle_opencl::plugin {

// In the new IR, Paddle's `dequantize_linear` names the kernel `quantize_linear`. This gives it its own, in every
// program for our device.
void correct_dequantize_kernel();

// A predictor's quantised weights become floats once, which the later passes can fuse and pack.
void dequantize_weights(Graph& graph);

}  // namespace paddle_opencl::plugin
