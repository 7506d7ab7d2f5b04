#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// Quantisers that were trained still store their scales, which keeps those from being constants.
void freeze_scales(Graph& graph);
// A predictor's quantised weights become floats once, which the later passes can fuse and pack.
void dequantize_weights(Graph& graph);
// An activation's quantiser with one scale becomes elementwise ops, which fuse.
void spell_out_quantization(Graph& graph);

}  // namespace paddle_opencl::plugin
