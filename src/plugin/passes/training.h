#pragma once

#include "plugin/passes/graph.h"

namespace paddle_opencl::plugin {

// The passes for a `to_static` program. These two come before its gradient ops are added.
void fuse_batch_norms(Graph& graph);
void fuse_chains(Graph& graph);
// And these after. A chain's gradient lets go of inputs of which it needs only the shape.
void release_chain_inputs(Graph& graph);
// It also reads more than the gradients that it replaces. Of that, whatever the caller can change before the
// backward pass is copied in the forward one.
void snapshot_gradient_inputs(Graph& graph);

}  // namespace paddle_opencl::plugin
