#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// The predictor's passes, in their order. Each works without the others.

// Ops that change nothing go: dropout, copies, scaling by one, and casts to the same dtype.
void drop_identities(Graph& graph);
// A product that is the same in each round moves before its loop, and the device decides a `break`.
void lighten_loops(Graph& graph);
// softmax(q k' * scale + mask) v becomes one op, which reads its operands from before they were transposed and sliced.
void fuse_attention_for_inference(Graph& graph);
// Batch norm and constant factors move into the weights before them, and constant terms become one bias.
void fold_constants(Graph& graph);
// Convolutions and the ops between them take their images with the channels last.
void put_channels_last(Graph& graph);
// Transposes that undo each other go, also across a flatten or a squeeze.
void cancel_transposes(Graph& graph);
// Convolutions and products of quantised activations and weights multiply their levels.
void multiply_in_int8(Graph& graph);
// A convolution or a product with constant weights takes the elementwise ops after it along.
void fuse_epilogues(Graph& graph);
void fuse_elementwise(Graph& graph);
void pack_for_winograd(Graph& graph);
void pack_weights(Graph& graph);
// Levels pass between fused ops as int8.
void store_levels(Graph& graph);
// Activations and weights take the graph's precision.
void lower_precision(Graph& graph);
// The counters of loops, and other whole numbers that do not depend on data, are computed where they are read.
void count_on_host(Graph& graph);

}  // namespace paddle_opencl::plugin
