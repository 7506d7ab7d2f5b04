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

// A fused layer again, in the place of `last`.
Value with_epilogue(Graph& graph, Op layer, Op last, const std::vector<Value>& operands, pir::AttributeMap steps) {
  std::vector<Value> tensors = tensors_in(layer->operand_source(0));
  tensors.insert(tensors.end(), operands.begin(), operands.end());
  steps.insert(layer->attributes().begin(), layer->attributes().end());
  return graph.add_fused(last, name_of(layer), tensors, steps, {last->result(0).type()});
}

bool takes_epilogue(const Graph& graph, Op layer) {
  const auto linear = Linear::of(graph, layer);
  if (!linear) return gives_bare_sums(layer);
  return linear->holder == layer && (linear->kind != Linear::Kind::kTransposed || linear->makes_blocks());
}

// Where layers meet, the other int8 ones keep the factor and the term that scale their sums. What they then store is an
// ordinary activation, which fits 16 bits.
std::vector<Value> scaled_sums_beside(Value sums, const Chain& chain) {
  std::vector<Value> scaled;
  for (Value value : chain.inputs()) {
    if (value == sums || !gives_bare_sums(value.defining_op())) continue;
    for (const char* step : {"multiply", "add"}) {
      if (Op reader = only_reader(value); name_of(reader) == step) value = reader->result(0);
    }
    scaled.push_back(value);
  }
  return scaled;
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  from_the_end(graph, [&](Op last, const Chain& whole) {
    const auto found = std::ranges::find_if(whole.inputs(), [&](Value each) {
      return whole.is_private(each) && takes_epilogue(graph, each.defining_op());
    });
    if (found == whole.inputs().end()) return;
    const Value sums = *found;
    const Chain chain(graph, last, Chain::kWidest, scaled_sums_beside(sums, whole));
    std::vector<Value> tensors = chain.inputs();
    const auto position = std::ranges::find(tensors, sums);
    if (position == tensors.end() || !chain.is_private(sums)) return;
    std::iter_swap(position, tensors.begin());
    const std::vector<Value> operands(tensors.begin() + 1, tensors.end());
    const pir::AttributeMap steps = attributes_of(chain.attributes(tensors));
    const auto linear = Linear::of(graph, sums.defining_op());
    graph.replace(last, linear ? linear->fused(graph, last, operands, steps, last->result(0).type())
                               : with_epilogue(graph, sums.defining_op(), last, operands, steps));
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
