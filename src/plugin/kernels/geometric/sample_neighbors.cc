// Samples of a node's neighbours, and new numbers for the nodes of a sample. Graphs are compressed by column.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/ranking/groups.h"
#include "compute/ranking/unique.h"
#include "compute/scan/nonzero.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

// All vectors here are int64.

Temporary integers(const Context& ctx, const View& view) {
  return compute::with_dtype(ctx, view.flat(), DType::kInt64);
}

Temporary pick(const Context& ctx, const View& from, const View& index) {
  Temporary result = ctx.temporary(from.dtype, index.shape);
  compute::gather(ctx, compute::select_along(ctx, from.flat(), 0, index, compute::Negative::kIsFault), result);
  return result;
}

Temporary joined(const Context& ctx, const View& a, const View& b) {
  Temporary result = ctx.temporary(DType::kInt64, {a.size() + b.size()});
  compute::cast(ctx, a.flat(), result.sliced(0, 0, a.size()));
  compute::cast(ctx, b.flat(), result.sliced(0, a.size(), b.size()));
  return result;
}

void deliver(const Context& ctx, const View& values, DataType dtype, Out out) {
  if (out != nullptr) compute::cast(ctx, values, ctx.output(out, dtype, values.shape));
}

struct Sample {
  Temporary edges, counts;
};

// Up to `most` edges of each node, without replacement: each draws a waiting time, and the first to finish are taken.
Sample sample_edges(const Context& ctx, In pointers, const View& nodes, int64_t most,
                    const Output& weights = std::nullopt) {
  const Temporary bounds = integers(ctx, ctx.view(pointers));
  require(!bounds.empty(), "colptr is empty");
  const Temporary starts = pick(ctx, bounds.sliced(0, 0, bounds.size() - 1), nodes),
                  degrees = pick(ctx, bounds.sliced(0, 1, bounds.size() - 1), nodes);
  Sample sample{.counts = ctx.temporary(DType::kInt64, nodes.shape)};
  compute::map(
      ctx,
      "end, start, most => degree = larger(end - start, C(0)); degree, where(most < 0, degree, smaller(degree, most))",
      {degrees, starts, most}, {degrees, sample.counts});
  const compute::Runs runs = compute::runs_of(ctx, degrees);
  sample.edges = pick(ctx, starts, runs.owners);
  compute::add(ctx, sample.edges, runs.ranks, sample.edges);
  if (most < 0) return sample;
  const Temporary times = ctx.temporary(DType::kFloat32, runs.owners.shape);
  compute::exponential(ctx, next_state(ctx), 1, times);
  const Temporary rates = weights ? pick(ctx, *weights, sample.edges) : Temporary{};
  // A node that keeps all its edges keeps their order.
  compute::map(ctx, "time, rate, long degree, long most => where(mask(degree > most), time / rate, 0)",
               {times, weights ? Operand(rates) : Operand(1), pick(ctx, degrees, runs.owners), most}, {times});
  const Temporary by_time = compute::argsort(ctx, times, 0);
  const Temporary by_node =
      compute::group_by(ctx, pick(ctx, runs.owners, by_time), nodes.size(), compute::Negative::kIsFault).order;
  const Temporary taken = ctx.temporary(DType::kBool, times.shape);
  compute::map(ctx, "x, y => x < y", {runs.ranks, most}, {taken});
  sample.edges =
      pick(ctx, sample.edges, pick(ctx, by_time, pick(ctx, by_node, compute::nonzero_positions(ctx, taken))));
  return sample;
}

void deliver_ids(const Context& ctx, Maybe ids, bool wanted, const View& edges, Out out) {
  require(!wanted || ids.is_initialized(), "return_eids needs eids");
  if (wanted) deliver(ctx, pick(ctx, ctx.view(*ids), edges), ids->dtype(), out);
}

void sample_neighbors(const Context& ctx, In neighbours, In pointers, const Output& weights, In nodes, Maybe ids,
                      int most, bool wants_ids, Out out, Out counts, Out out_ids) {
  const Sample sample = sample_edges(ctx, pointers, ctx.view(nodes).flat(), most, weights);
  deliver(ctx, pick(ctx, ctx.view(neighbours), sample.edges), neighbours.dtype(), out);
  deliver(ctx, sample.counts, DataType::INT32, counts);
  deliver_ids(ctx, ids, wants_ids, sample.edges, out_ids);
}

// The buffers of these ops are scratch memory for CUDA.
void graph_sample_neighbors(const Context& ctx, In neighbours, In pointers, In nodes, Maybe ids, Maybe /*buffer*/,
                            int most, bool wants_ids, bool /*has_buffer*/, Out out, Out counts, Out out_ids) {
  sample_neighbors(ctx, neighbours, pointers, std::nullopt, nodes, ids, most, wants_ids, out, counts, out_ids);
}

void weighted_sample_neighbors(const Context& ctx, In neighbours, In pointers, In weights, In nodes, Maybe ids,
                               int most, bool wants_ids, Out out, Out counts, Out out_ids) {
  sample_neighbors(ctx, neighbours, pointers, ctx.view(weights), nodes, ids, most, wants_ids, out, counts, out_ids);
}

// The distinct nodes in the order in which they first come, and the place of each given one among them.
struct Renumbered {
  Temporary nodes, numbers;

  Renumbered(const Context& ctx, const View& given) {
    const compute::Distinct distinct = compute::distinct_columns(ctx, given.unsqueezed(0), true);
    const Temporary order = compute::argsort(ctx, distinct.first, 0);
    nodes = pick(ctx, given, pick(ctx, distinct.first, order));
    numbers = pick(ctx, compute::argsort(ctx, order, 0), distinct.inverse);
  }
};

// The counts go through the nodes once for each kind of edge.
void graph_reindex(const Context& ctx, In nodes, In neighbours, In counts, Maybe /*values*/, Maybe /*indices*/,
                   Out sources, Out targets, Out out_nodes) {
  const Renumbered all(ctx, joined(ctx, ctx.view(nodes), ctx.view(neighbours)));
  const compute::Runs runs = compute::runs_of(ctx, ctx.view(counts).flat());
  require(runs.owners.size() == neighbours.numel(), "count adds up to {}, but there are {} neighbors",
          runs.owners.size(), neighbours.numel());
  compute::map(ctx, "x, y => modulo(x, y)", {runs.owners, nodes.numel()}, {runs.owners});
  deliver(ctx, all.numbers.sliced(0, nodes.numel(), neighbours.numel()), nodes.dtype(), sources);
  deliver(ctx, pick(ctx, all.numbers, runs.owners), nodes.dtype(), targets);
  deliver(ctx, all.nodes, nodes.dtype(), out_nodes);
}

// Each hop samples from the nodes that the one before met first.
void graph_khop_sampler(const Context& ctx, In neighbours, In pointers, In seeds, Maybe ids, Ints sizes, bool wants_ids,
                        Out out_sources, Out out_targets, Out out_nodes, Out out_seeds, Out out_ids) {
  const Renumbered start(ctx, integers(ctx, ctx.view(seeds)));
  Temporary nodes = start.nodes, edges = ctx.temporary(DType::kInt64, {0}), sources = edges, targets = edges;
  int64_t done = 0;
  for (const int most : sizes) {
    const int64_t known = nodes.size();
    const Sample sample = sample_edges(ctx, pointers, nodes.sliced(0, done, known - done), most);
    const Renumbered all(ctx, joined(ctx, nodes, pick(ctx, ctx.view(neighbours), sample.edges)));
    const Temporary owners = compute::runs_of(ctx, sample.counts).owners;
    compute::map(ctx, "x, y => x + y", {owners, std::exchange(done, known)}, {owners});
    edges = joined(ctx, edges, sample.edges);
    sources = joined(ctx, sources, all.numbers.sliced(0, known, sample.edges.size()));
    targets = joined(ctx, targets, owners);
    nodes = all.nodes;
  }
  deliver(ctx, sources.unsqueezed(1), seeds.dtype(), out_sources);
  deliver(ctx, targets.unsqueezed(1), seeds.dtype(), out_targets);
  deliver(ctx, nodes, seeds.dtype(), out_nodes);
  deliver(ctx, start.numbers, seeds.dtype(), out_seeds);
  deliver_ids(ctx, ids, wants_ids, edges, out_ids);
}

const KernelGroup kSampleNeighborsKernels([](Registry& registry) {
  registry.add<"graph_sample_neighbors", graph_sample_neighbors>(kIndices);
  registry.add<"weighted_sample_neighbors", weighted_sample_neighbors>(kIndices);
  registry.add<"graph_reindex", graph_reindex>(kIndices);
  registry.add<"graph_khop_sampler", graph_khop_sampler>(kIndices);
});

}  // namespace
}  // namespace paddle_opencl::plugin
