#include <ranges>

#include "plugin/fusion/passes/chain.h"
#include "plugin/fusion/passes/linear.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

template <class Visit>
void from_the_end(Graph& graph, Visit visit) {
  const std::vector<Op> ops = graph.ops();
  for (Op op : ops | std::views::reverse) {
    if (graph.has(op)) visit(op, Chain(graph, op));
  }
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  from_the_end(graph, [&](Op last, const Chain& chain) {
    std::vector<Value> tensors = chain.inputs();
    for (Value& sums : tensors) {
      const auto linear = chain.is_private(sums) ? Linear::of(graph, sums.defining_op()) : std::nullopt;
      if (!linear || (linear->kind == Linear::Kind::kTransposed && !linear->makes_blocks()) ||
          linear->holder != linear->op)
        continue;
      std::swap(sums, tensors[0]);
      graph.replace(last, linear->fused(graph, last, {tensors.begin() + 1, tensors.end()},
                                        attributes_of(chain.attributes(tensors)), last->result(0).type()));
      return;
    }
  });
}

void fuse_elementwise(Graph& graph) {
  from_the_end(graph, [&](Op last, const Chain& chain) {
    const std::vector<Value>& tensors = chain.inputs();
    if (chain.size() < 2 || std::ranges::all_of(tensors, [&](Value each) { return graph.is_constant(each); })) return;
    graph.replace(last, graph.add_fused(last, "opencl_elementwise", tensors, attributes_of(chain.attributes(tensors)),
                                        {last->result(0).type()}));
  });
}

}  // namespace paddle_opencl::plugin
