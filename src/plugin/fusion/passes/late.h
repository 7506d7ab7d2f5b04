#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// The passes for the forward and the backward program of `to_static`, once Paddle has parted them, in their order.

// A chain's gradient copies none that it only passes on, or that it has written already.
void pass_on_unchanged_gradients(Graph& graph);
// A sum of gradients takes along the casts of its terms, or joins the batch norm that reads it.
void fuse_gradient_sums(Graph& graph);
// The weights that auto_cast narrows are cast together at the start, and their gradients at the end.
void batch_weight_casts(Graph& graph);
// A reshape shares the storage of a tensor that is still needed, if neither is written or reaches the caller.
void share_reshaped(Graph& graph);

}  // namespace paddle_opencl::plugin
