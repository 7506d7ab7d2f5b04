// Samples of a node's neighbors, and new numbers for the nodes of a sample.

#include "compute/copy/cast.h"
#include "compute/graph/sampling.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

void deliver(const Context& ctx, const View& values, DataType dtype, Out out) {
  if (out != nullptr) compute::cast(ctx, values, ctx.output(out, dtype, values.shape));
}

void deliver_ids(const Context& ctx, Maybe ids, bool wanted, const View& edges, Out out) {
  require(!wanted || ids.is_initialized(), "return_eids needs eids");
  if (wanted) deliver(ctx, compute::pick(ctx, ctx.view(*ids), edges), ids->dtype(), out);
}

void sample_neighbors(const Context& ctx, In neighbors, In pointers, const Output& weights, In nodes, Maybe ids,
                      int most, bool wants_ids, Out out, Out counts, Out out_ids) {
  const compute::CompressedGraph graph{ctx.view(neighbors), ctx.view(pointers), weights};
  const compute::EdgeSample sample =
      compute::sample_edges(ctx, graph, ctx.view(nodes).flat(), most, [&] { return next_state(ctx); });
  deliver(ctx, compute::pick(ctx, graph.neighbors, sample.edges), neighbors.dtype(), out);
  deliver(ctx, sample.counts, DataType::INT32, counts);
  deliver_ids(ctx, ids, wants_ids, sample.edges, out_ids);
}

// The buffers of these ops are scratch memory for CUDA.
void graph_sample_neighbors(const Context& ctx, In neighbors, In pointers, In nodes, Maybe ids, Maybe /*buffer*/,
                            int most, bool wants_ids, bool /*has_buffer*/, Out out, Out counts, Out out_ids) {
  sample_neighbors(ctx, neighbors, pointers, std::nullopt, nodes, ids, most, wants_ids, out, counts, out_ids);
}

void weighted_sample_neighbors(const Context& ctx, In neighbors, In pointers, In weights, In nodes, Maybe ids, int most,
                               bool wants_ids, Out out, Out counts, Out out_ids) {
  sample_neighbors(ctx, neighbors, pointers, ctx.view(weights), nodes, ids, most, wants_ids, out, counts, out_ids);
}

void graph_reindex(const Context& ctx, In nodes, In neighbors, In counts, Maybe /*values*/, Maybe /*indices*/,
                   Out sources, Out targets, Out out_nodes) {
  const compute::Subgraph found = compute::reindex(ctx, ctx.view(nodes), ctx.view(neighbors), ctx.view(counts));
  deliver(ctx, found.sources, nodes.dtype(), sources);
  deliver(ctx, found.targets, nodes.dtype(), targets);
  deliver(ctx, found.nodes, nodes.dtype(), out_nodes);
}

void graph_khop_sampler(const Context& ctx, In neighbors, In pointers, In seeds, Maybe ids, Ints sizes, bool wants_ids,
                        Out sources, Out targets, Out out_nodes, Out out_seeds, Out out_ids) {
  const compute::HopSample found = compute::sample_hops(ctx, {ctx.view(neighbors), ctx.view(pointers)}, ctx.view(seeds),
                                                        sizes, [&] { return next_state(ctx); });
  deliver(ctx, found.graph.sources.unsqueezed(1), seeds.dtype(), sources);
  deliver(ctx, found.graph.targets.unsqueezed(1), seeds.dtype(), targets);
  deliver(ctx, found.graph.nodes, seeds.dtype(), out_nodes);
  deliver(ctx, found.seeds, seeds.dtype(), out_seeds);
  deliver_ids(ctx, ids, wants_ids, found.edges, out_ids);
}

const KernelGroup kSampleNeighborsKernels([](Registry& registry) {
  registry.add<"graph_sample_neighbors", graph_sample_neighbors>(kIndices);
  registry.add<"weighted_sample_neighbors", weighted_sample_neighbors>(kIndices);
  registry.add<"graph_reindex", graph_reindex>(kIndices);
  registry.add<"graph_khop_sampler", graph_khop_sampler>(kIndices);
});

}  // namespace
}  // namespace paddle_opencl::plugin
