#include "compute/graph/sampling.h"

#include "compute/copy/cast.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/ranking/groups.h"
#include "compute/ranking/unique.h"
#include "compute/scan/nonzero.h"

namespace paddle_opencl::compute {
namespace {

Temporary joined(const Target& target, const View& a, const View& b) {
  Temporary result = target.temporary(DType::kInt64, {a.size() + b.size()});
  cast(target, a.flat(), result.sliced(0, 0, a.size()));
  cast(target, b.flat(), result.sliced(0, a.size(), b.size()));
  return result;
}

// The distinct nodes in the order in which they first come, and the place of each given one among them.
struct Renumbered {
  Temporary nodes, numbers;

  Renumbered(const Target& target, const View& given) {
    const Distinct distinct = distinct_columns(target, given.unsqueezed(0), true);
    const Temporary order = argsort(target, distinct.first, 0);
    nodes = pick(target, given, pick(target, distinct.first, order));
    numbers = pick(target, argsort(target, order, 0), distinct.inverse);
  }
};

}  // namespace

Temporary pick(const Target& target, const View& from, const View& index) {
  return gathered(target, select_along(target, from.flat(), 0, index, Negative::kIsFault));
}

// Each edge draws a waiting time, and the first to finish are taken.
EdgeSample sample_edges(const Target& target, const CompressedGraph& graph, const View& nodes, int64_t most,
                        const Generator& generator) {
  const Temporary bounds = with_dtype(target, graph.pointers.flat(), DType::kInt64);
  require(!bounds.empty(), "colptr is empty");
  const Temporary starts = pick(target, bounds.sliced(0, 0, bounds.size() - 1), nodes);
  const Temporary degrees = pick(target, bounds.sliced(0, 1, bounds.size() - 1), nodes);
  EdgeSample sample{.counts = target.temporary(DType::kInt64, nodes.shape)};
  map(target, "end, start, most => degree = larger(end - start, 0); degree, smaller(degree, most)",
      {degrees, starts, most < 0 ? INT64_MAX : most}, {degrees, sample.counts});
  const Runs runs = runs_of(target, degrees);
  sample.edges = pick(target, starts, runs.owners);
  add(target, sample.edges, runs.ranks, sample.edges);
  if (most < 0) return sample;

  const Temporary times = target.temporary(DType::kFloat32, runs.owners.shape);
  exponential(target, generator(), 1, times);
  const Temporary rates = graph.weights ? pick(target, *graph.weights, sample.edges) : Temporary{};
  // A node that keeps all its edges keeps their order.
  map(target, "time, rate, long degree, long most => where(mask(degree > most), time / rate, 0)",
      {times, graph.weights ? Operand(rates) : Operand(1), pick(target, degrees, runs.owners), most}, {times});
  const Temporary by_time = argsort(target, times, 0);
  const Temporary by_node =
      group_by(target, pick(target, runs.owners, by_time), nodes.size(), Negative::kIsFault).order;
  const Temporary taken = nonzero_positions(target, mapped(target, "x, y => x < y", {runs.ranks, most}, DType::kBool));
  sample.edges = pick(target, sample.edges, pick(target, by_time, pick(target, by_node, taken)));
  return sample;
}

Subgraph reindex(const Target& target, const View& nodes, const View& neighbors, const View& counts) {
  const Renumbered all(target, joined(target, nodes, neighbors));
  const Runs runs = runs_of(target, counts.flat());
  require(runs.owners.size() == neighbors.size(), "count adds up to {}, but there are {} neighbors", runs.owners.size(),
          neighbors.size());
  map(target, "x, y => modulo(x, y)", {runs.owners, nodes.size()}, {runs.owners});
  return {.nodes = all.nodes,
          .sources = {all.numbers.sliced(0, nodes.size(), neighbors.size()), all.numbers.owner},
          .targets = pick(target, all.numbers, runs.owners)};
}

HopSample sample_hops(const Target& target, const CompressedGraph& graph, const View& seeds, std::span<const int> sizes,
                      const Generator& generator) {
  const Renumbered start(target, with_dtype(target, seeds.flat(), DType::kInt64));
  const Temporary none = target.temporary(DType::kInt64, {0});
  HopSample found{
      .graph = {.nodes = start.nodes, .sources = none, .targets = none}, .edges = none, .seeds = start.numbers};
  auto& [nodes, sources, targets] = found.graph;
  int64_t done = 0;
  for (const int most : sizes) {
    const int64_t known = nodes.size();
    const EdgeSample sample = sample_edges(target, graph, nodes.sliced(0, done, known - done), most, generator);
    const Renumbered all(target, joined(target, nodes, pick(target, graph.neighbors, sample.edges)));
    const Temporary owners = runs_of(target, sample.counts).owners;
    map(target, "x, y => x + y", {owners, std::exchange(done, known)}, {owners});
    found.edges = joined(target, found.edges, sample.edges);
    sources = joined(target, sources, all.numbers.sliced(0, known, sample.edges.size()));
    targets = joined(target, targets, owners);
    nodes = all.nodes;
  }
  return found;
}

}  // namespace paddle_opencl::compute
