#include "compute/convolution/packed.h"
#include "compute/convolution/winograd.h"
#include "plugin/fusion/passes/linear.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

using compute::FilterLayout;

void give_weights(Graph& graph, const Linear& linear, const HostTensor& packed, const std::string& note,
                  pir::Attribute value) {
  Op op = linear.op;
  if (linear.holder == op) {
    const Value fused = linear.fused(graph, op, {}, {}, op->result(0).type());
    graph.replace(op, fused);
    op = fused.defining_op();
  }
  Op list = op->operand_source(0).defining_op();
  graph.set_operand(list, 1, graph.add_constant(packed, op->result(0)));
  retype_list(list);
  op->set_attribute(note, value);
}

template <class Choose>
void pack_filters(Graph& graph, Choose choose) {
  for (Op op : graph.ops()) {
    const auto linear = graph.has(op) ? Linear::of(graph, op) : std::nullopt;
    if (!linear || linear->kind != Linear::Kind::kConvolution || linear->output_axis() != 3) continue;
    if (op->HasAttribute("layout") && number_of(op, "layout") != 0) continue;
    const FilterLayout layout = choose(*linear);
    if (layout == FilterLayout::kPlain) continue;
    give_weights(graph, *linear, pack_filter(graph.device(), layout, graph.constant(linear->weights())), "layout",
                 attribute(static_cast<int>(layout)));
  }
}

}  // namespace

void pack_for_winograd(Graph& graph) {
  // Its points need float32, and matrix units gain more.
  if (graph.precision() != DType::kFloat32 && graph.device().matrix_units != MatrixUnits::kNone) return;
  // Beside dot products, a CPU gains only while the points of the filter stay in its cache. Large filters have small
  // images, too.
  const int64_t most_pairs = graph.precision() != DType::kFloat32 && graph.device().cpu_style() ? 256 * 256 : INT64_MAX;
  pack_filters(graph, [&](const Linear& linear) {
    const compute::Convolution form = linear.form();
    const Dims y = shape_of(linear.op->result(0)), filter = shape_of(linear.weights());
    if (form.groups != 1 || !is_float32(linear.weights())) return FilterLayout::kPlain;
    if (graph.precision() == DType::kBFloat16 && compute::suits_small_winograd(graph.device(), form.window, filter))
      return FilterLayout::kSmallWinograd;
    const bool suits = product(filter) / 9 <= most_pairs &&
                       compute::suits_winograd(graph.device(), form.window, filter, {y[0], y[3], y[1], y[2]});
    return suits ? FilterLayout::kWinograd : FilterLayout::kPlain;
  });
}

void pack_weights(Graph& graph) {
  pack_filters(graph,
               [](const Linear& linear) { return compute::packed_layout(linear.form(), shape_of(linear.weights())); });
  for (Op op : graph.ops()) {
    const auto linear = graph.has(op) ? Linear::of(graph, op) : std::nullopt;
    if (linear && linear->makes_blocks()) graph.replace(op, linear->fused(graph, op, {}, {}, op->result(0).type()));
    if (!linear || linear->kind != Linear::Kind::kMatmul) continue;
    const HostTensor rows =
        permuted(graph.constant(linear->weights()), linear->is_transposed() ? Dims{0, 1, 2} : Dims{0, 2, 1});
    give_weights(graph, *linear, in_panels(graph.device(), rows), "columns", attribute(rows.shape[1]));
  }
}

}  // namespace paddle_opencl::plugin
