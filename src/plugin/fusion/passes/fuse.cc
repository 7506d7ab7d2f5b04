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

bool takes_epilogue(const Linear& linear) {
  return linear.holder == linear.op && (linear.kind != Linear::Kind::kTransposed || linear.makes_blocks());
}

// A fused layer again, in the place of `last`.
Value with_epilogue(Graph& graph, Op layer, Op last, const std::vector<Value>& operands, pir::AttributeMap steps) {
  std::vector<Value> tensors = tensors_in(layer->operand_source(0));
  tensors.insert(tensors.end(), operands.begin(), operands.end());
  steps.insert(layer->attributes().begin(), layer->attributes().end());
  return graph.add_fused(last, name_of(layer), tensors, steps, {last->result(0).type()});
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  from_the_end(graph, [&](Op last, const Chain& chain) {
    std::vector<Value> tensors = chain.inputs();
    for (Value& sums : tensors) {
      if (!chain.is_private(sums)) continue;
      Op layer = sums.defining_op();
      const auto linear = Linear::of(graph, layer);
      if (!(linear ? takes_epilogue(*linear) : is_int8_layer(layer) && chain_of(layer).steps.empty())) continue;
      std::swap(sums, tensors[0]);
      const std::vector<Value> operands(tensors.begin() + 1, tensors.end());
      const pir::AttributeMap steps = attributes_of(chain.attributes(tensors));
      graph.replace(last, linear ? linear->fused(graph, last, operands, steps, last->result(0).type())
                                 : with_epilogue(graph, layer, last, operands, steps));
      return;
    }
  });
}

void fuse_elementwise(Graph& graph) {
  from_the_end(graph, [&](Op /*last*/, const Chain& chain) {
    const std::vector<Value>& tensors = chain.inputs();
    if (chain.size() < 2 || std::ranges::all_of(tensors, [&](Value each) { return graph.is_constant(each); })) return;
    chain.fuse(graph);
  });
}

}  // namespace paddle_opencl::plugin
