#include "plugin/fusion/passes/linear.h"

namespace paddle_opencl::plugin {

std::optional<Linear> Linear::of(const Graph& graph, Op op) {
  const std::string name = name_of(op);
  Linear found{.kind = Kind::kConvolution, .op = op, .holder = op};
  if (name == "matmul" || name == "opencl_matmul") {
    found.kind = Kind::kMatmul;
  } else if (name == "conv2d_transpose") {
    found.kind = Kind::kTransposed;
  } else if (name != "conv2d" && name != "depthwise_conv2d" && name != "opencl_conv2d") {
    return std::nullopt;
  }
  if (name.starts_with("opencl_")) found.holder = op->operand_source(0).defining_op();
  if (!is_float(found.x()) || !graph.is_stable(found.x()) || !graph.is_stable(op->result(0)) ||
      !graph.is_constant(found.weights()) || dtype_of(found.x()) != dtype_of(found.weights())) {
    return std::nullopt;
  }
  const bool plain_product = shape_of(found.x()).size() >= 2 && shape_of(found.weights()).size() == 2 &&
                             (found.holder != op || number_of(op, "transpose_x") == 0);
  if (found.kind == Kind::kMatmul ? !plain_product : shape_of(found.x()).size() != 4) return std::nullopt;
  return found;
}

int Linear::output_axis() const {
  const int rank = shape_of(x()).size();
  return kind == Kind::kMatmul ? rank - 1 : channel_axis(op, rank);
}

bool Linear::makes_blocks() const {
  if (kind != Kind::kTransposed || output_axis() != 3 ||
      compute::transposed_layout(form()) == compute::FilterLayout::kPlain)
    return false;
  const auto zeros = [](const Dims& values) { return std::ranges::count(values, 0) == values.size(); };
  Op size = op->operand_source(2).defining_op();
  return zeros(integers_of(op, "paddings")) && zeros(integers_of(op, "output_padding")) &&
         text_of(op, "padding_algorithm") != "SAME" && name_of(size) == "full_int_array" &&
         integers_of(size, "value").empty();
}

compute::Convolution Linear::form() const {
  compute::Convolution result{.groups = static_cast<int64_t>(number_of(op, "groups"))};
  for (const int i : {0, 1}) {
    result.window.push_back({.taps = shape_of(weights())[2 + i],
                             .stride = integers_of(op, "strides")[i],
                             .dilation = integers_of(op, "dilations")[i]});
  }
  return result;
}

pir::AttributeMap Linear::attributes(compute::FilterLayout layout) const {
  pir::AttributeMap all;
  for (const char* name : {"steps", "wiring", "numbers"}) all.emplace(name, list_attribute(Dims{}));
  if (kind == Kind::kMatmul) {
    const int64_t columns = layout == compute::FilterLayout::kPlain ? 0 : shape_of(weights())[is_transposed() ? 0 : 1];
    all.insert({{"columns", attribute(columns)}, {"transpose_y", op->attribute("transpose_y")}});
    return all;
  }
  all.insert({{"layout", attribute(static_cast<int>(layout))}, {"filter", list_attribute(shape_of(weights()))}});
  for (const char* name : {"strides", "paddings", "padding_algorithm", "dilations", "groups", "data_format"}) {
    all.emplace(name, op->attribute(name));
  }
  return all;
}

Value Linear::fused(Graph& graph, Op place, const std::vector<Value>& operands, pir::AttributeMap extra,
                    pir::Type type) const {
  std::vector<Value> tensors{x(), weights()};
  tensors.insert(tensors.end(), operands.begin(), operands.end());
  const auto layout = kind == Kind::kTransposed ? compute::FilterLayout::kBlocks : compute::FilterLayout::kPlain;
  if (kind == Kind::kTransposed)
    tensors[1] = graph.add_constant(pack_filter(graph.device(), layout, graph.constant(weights())), x());
  extra.merge(attributes(layout));
  return graph.add_fused(place, kind == Kind::kMatmul ? "opencl_matmul" : "opencl_conv2d", tensors, extra, {type});
}

Value Linear::in_int8(Graph& graph, Value levels, int zero, Value packed, compute::FilterLayout layout) const {
  pir::AttributeMap all = attributes(layout);
  if (kind != Kind::kMatmul) all.emplace("zero_point", attribute(zero));
  return graph.add_fused(op, kind == Kind::kMatmul ? "opencl_int8_matmul" : "opencl_int8_conv2d", {levels, packed}, all,
                         {op->result(0).type()});
}

bool is_int8_layer(Op op) { return name_of(op).starts_with("opencl_int8_"); }

}  // namespace paddle_opencl::plugin
