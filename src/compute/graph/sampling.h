#pragma once

#include <functional>
#include <span>

#include "compute/random/random.h"

namespace paddle_opencl::compute {

// A graph that is compressed by column: the edges into node i come from neighbors[pointers[i]] up to the next pointer.
// Nodes and edges are numbered from 0, and all results here are int64 vectors.
struct CompressedGraph {
  View neighbors, pointers;
  Output weights;  // of the edges, if some are drawn more often
};

// Gives the state for another draw.
using Generator = std::function<RandomState()>;

// The elements of a tensor, counted in row-major order. An index outside it is reported.
Temporary pick(const Target& target, const View& from, const View& index);

struct EdgeSample {
  Temporary edges;   // of each node in turn
  Temporary counts;  // for each node
};
// Up to `most` edges of each node, without replacement, or all if that is negative.
EdgeSample sample_edges(const Target& target, const CompressedGraph& graph, const View& nodes, int64_t most,
                        const Generator& generator);

// A graph whose nodes have new numbers, in the order in which they were first met.
struct Subgraph {
  Temporary nodes;             // the old numbers
  Temporary sources, targets;  // of each edge
};
// `counts` tells how many of the neighbors belong to each node, and goes through the nodes once for each kind of edge.
Subgraph reindex(const Target& target, const View& nodes, const View& neighbors, const View& counts);

struct HopSample {
  Subgraph graph;
  Temporary edges;  // the old numbers
  Temporary seeds;  // the new numbers
};
// Each hop samples up to that many edges of the nodes that the hop before met first.
HopSample sample_hops(const Target& target, const CompressedGraph& graph, const View& seeds, std::span<const int> sizes,
                      const Generator& generator);

}  // namespace paddle_opencl::compute
