// Most of these transposes lie where put_channels_last() meets a model's own change between images and tokens.

#include <ranges>

#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

Op stable_transposition(const Graph& graph, Value value) {
  Op op = value.defining_op();
  return name_of(op) == "transpose" && graph.is_stable(value) && graph.is_stable(op->operand_source(0)) ? op : nullptr;
}

Dims reordered(const Dims& axes, const Dims& order) {
  Dims result;
  for (const int64_t position : order) result.push_back(axes[position]);
  return result;
}

// Two in a row become one, or none.
void join(Graph& graph, Op second) {
  Op first = stable_transposition(graph, second->operand_source(0));
  if (first == nullptr) return;
  const Dims order = reordered(order_of(first), order_of(second));
  if (std::ranges::is_sorted(order)) {
    graph.replace(second, first->operand_source(0));
  } else if (only_reader(first->result(0)) == second) {
    second->set_attribute("perm", list_attribute(std::vector<int>(order.begin(), order.end())));
    graph.set_operand(second, 0, first->operand_source(0));
  }
}

// What a flatten or a squeeze of a transposition does to the tensor before that.
struct Merge {
  int64_t first, last;  // the axes that become one
  Dims order;           // for each axis of the result, one that it is made of
};

std::optional<Merge> as_merge(Op op, Op transposition) {
  const Dims order = order_of(transposition), sizes = shape_of(transposition->operand_source(0));
  Dims kept = order;
  if (name_of(op) == "squeeze") {
    Op named = op->operand_source(1).defining_op();
    if (name_of(named) != "full_int_array" || integers_of(named, "value").size() != 1 || order.size() < 2)
      return std::nullopt;
    const int position = compute::normalize_axis(integers_of(named, "value")[0], order.size());
    if (sizes[order[position]] != 1) return std::nullopt;
    kept.erase(position);
    const int64_t first = std::max<int64_t>(order[position] - 1, 0);
    return Merge{first, first + 1, kept};
  }
  const auto position = [&](const char* name) {
    return compute::normalize_axis(static_cast<int64_t>(number_of(op, name)), order.size());
  };
  const int start = position("start_axis"), count = position("stop_axis") + 1 - start;
  const std::span merged(order.begin() + start, count);
  const auto [first, last] = std::ranges::minmax(merged);
  auto long_axes = merged | std::views::filter([&](int64_t axis) { return sizes[axis] != 1; });
  if (last + 1 - first != count || !std::ranges::is_sorted(long_axes)) return std::nullopt;
  for (int i = 1; i < count; ++i) kept.erase(start);
  return Merge{first, last, kept};
}

// A transposition goes if the flatten or the squeeze after it leaves the elements in their first order, alone or with a
// second transposition.
void merge_in_place_of(Graph& graph, Op op) {
  Op first = stable_transposition(graph, op->operand_source(0));
  auto merge = first != nullptr && !order_of(first).empty() ? as_merge(op, first) : std::nullopt;
  if (!merge) return;
  Op last = op;
  if (Op second = only_reader(op->result(0)); name_of(second) == "transpose" && graph.is_stable(second->result(0))) {
    merge->order = reordered(merge->order, order_of(second));
    last = second;
  }
  if (!std::ranges::is_sorted(merge->order)) return;
  const pir::AttributeMap range{{"start_axis", attribute(static_cast<int>(merge->first))},
                                {"stop_axis", attribute(static_cast<int>(merge->last))}};
  graph.replace(last, graph.add(last, "pd_op.flatten", {first->operand_source(0)}, range, last->result(0).type()));
}

}  // namespace

void cancel_transposes(Graph& graph) {
  for (Op op : graph.ops()) {
    const std::string name = graph.has(op) ? name_of(op) : "";
    if (name == "transpose" && graph.is_stable(op->result(0))) {
      join(graph, op);
    } else if ((name == "flatten" || name == "squeeze") && is_float(op->result(0)) && graph.is_stable(op->result(0))) {
      merge_in_place_of(graph, op);
    }
  }
}

}  // namespace paddle_opencl::plugin
