#pragma once

#include "plugin/fusion/passes/chain.h"

namespace paddle_opencl::plugin {

// The passes for a `to_static` program, in their order. The first six come before its gradient ops are added.

// An op whose result nothing reads would keep its operands out of a chain.
void drop_dead_readers(Graph& graph);
// dropout(softmax(q k' * scale + mask)) v becomes flash attention.
void fuse_attention(Graph& graph);
// The gradient of flash attention reads its operands and its result, where that of products reads only copies. So it
// gets copies of those that may change before it runs.
void copy_for_attention_gradients(Graph& graph);
// Batch norm takes along its activation, and a residual that is added before that.
void fuse_batch_norms(Graph& graph);
void fuse_chains(Graph& graph);
// x w + bias becomes one op.
void fuse_linear_layers(Graph& graph);
// A chain's gradient lets go of inputs of which it needs only the shape.
void release_chain_inputs(Graph& graph);
// A chain's gradient also reads more than the gradients that it replaces. Of that, whatever the caller can change
// before the backward pass is copied in the forward one.
void snapshot_gradient_inputs(Graph& graph);

// An opencl_chain of these tensors, whose first result has the type of `like`.
Value add_chain(Graph& graph, Op place, const std::vector<Value>& tensors, const ChainAttributes& ops, Value like);

}  // namespace paddle_opencl::plugin
