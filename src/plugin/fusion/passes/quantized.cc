#include "plugin/fusion/passes/quantized.h"

#include <cmath>

#include "paddle/pir/include/core/builtin_op.h"

namespace paddle_opencl::plugin {
namespace {

enum Input : uint8_t { kX, kScale, kZeroPoint, kAccumulator };

constexpr float kLargestE4M3 = 448, kLargestE5M2 = 57344;

// Levels and zero points may be stored as integers, whatever dtype the program declares.
bool is_stored(const Graph& graph, Value value) {
  if (!value || value.defining_op() == nullptr) return false;
  return graph.is_constant(value) || (value.defining_op()->isa<pir::ParameterOp>() && graph.is_stable(value));
}

// One of Paddle's ops that round to levels, scale those back, or do both.
struct Quantizer {
  std::vector<float> scales, zeros{0};
  int axis = -1;
  float bottom = 0, top = 0;
  bool ties_away = false, quantizes = true, dequantizes = true;

  static std::optional<Quantizer> of(const Graph& graph, Op op);

  float gain(size_t channel) const {
    const float scale = scales[channel];
    return top * (1 / (scale <= 1e-30F ? scale + 1e-6F : scale));
  }

  // As the kernels of fake_quantize.cc do.
  float apply(float x, size_t channel) const {
    const float scale = scales[channel], zero = zeros[channel % zeros.size()];
    if (quantizes) {
      const float clipped = zero == 0 ? std::min(std::max(x, -scale), scale) : x;
      const float steps = ties_away ? std::round(gain(channel) * clipped) : std::rint(gain(channel) * x);
      x = std::min(std::max(steps + zero, bottom), top);
    }
    return dequantizes ? (x - zero) * scale / top : x;
  }
};

// The index along an axis of each element of a tensor, or 0 if the axis is negative.
auto channels_of(const Dims& shape, int axis) {
  const size_t count = axis < 0 ? 1 : shape[axis], stride = axis < 0 ? 1 : compute::dense_strides(shape)[axis];
  return [=](size_t element) { return element / stride % count; };
}

std::vector<float> largest_sizes(const HostTensor& tensor, int axis) {
  std::vector<float> sizes(axis < 0 ? 1 : tensor.shape[axis]);
  const auto channel = channels_of(tensor.shape, axis);
  for (size_t i = 0; i < tensor.values.size(); ++i)
    sizes[channel(i)] = std::max(sizes[channel(i)], std::abs(tensor.values[i]));
  return sizes;
}

std::optional<Quantizer> Quantizer::of(const Graph& graph, Op op) {
  const std::string name = name_of(op);
  const bool is_linear = name == "quantize_linear" || name == "dequantize_linear";
  const bool has_scale = is_linear || name == "fake_quantize_dequantize_moving_average_abs_max";
  if (!has_scale && name != "fake_quantize_dequantize_abs_max" &&
      name != "fake_channel_wise_quantize_dequantize_abs_max") {
    return std::nullopt;
  }
  const Value x = op->operand_source(kX), source = op->operand_source(has_scale ? kScale : kX);
  Quantizer found{.axis = op->HasAttribute("quant_axis") ? static_cast<int>(number_of(op, "quant_axis")) : -1,
                  .ties_away = number_of(op, "round_type") != 0,
                  .quantizes = name != "dequantize_linear",
                  .dequantizes = name != "quantize_linear"};
  if (!is_float(source) || !is_stored(graph, source) || found.axis >= shape_of(x).size() || !gives_only_one(op) ||
      (has_scale && found.quantizes && number_of(op, "is_test") == 0) ||
      (is_linear && !is_stored(graph, op->operand_source(kZeroPoint)))) {
    return std::nullopt;
  }
  found.scales = has_scale ? graph.constant(source).values : largest_sizes(graph.constant(x), found.axis);
  found.top = static_cast<float>(is_linear ? number_of(op, "qmax") : std::exp2(number_of(op, "bit_length") - 1) - 1);
  found.bottom = -found.top - (found.ties_away ? 0 : 1);
  if (is_linear) {
    found.zeros = graph.constant(op->operand_source(kZeroPoint)).values;
    found.bottom = std::max(found.bottom, static_cast<float>(number_of(op, "qmin")));
    if (number_of(op, "only_observer") != 0) found.quantizes = found.dequantizes = false;
  }
  const size_t channels = found.axis < 0 ? 1 : shape_of(x)[found.axis];
  const bool is_float8 = found.quantizes && (found.top == kLargestE4M3 || found.top == kLargestE5M2);
  if (is_float8 || found.scales.size() != channels || (found.zeros.size() != 1 && found.zeros.size() != channels))
    return std::nullopt;
  return found;
}

void fold_quantizer(Graph& graph, Op op) {
  const auto quantizer = is_stored(graph, op->operand_source(kX)) ? Quantizer::of(graph, op) : std::nullopt;
  if (!quantizer) return;
  HostTensor weight = graph.constant(op->operand_source(kX));
  const auto channel = channels_of(weight.shape, quantizer->axis);
  for (size_t i = 0; i < weight.values.size(); ++i) weight.values[i] = quantizer->apply(weight.values[i], channel(i));
  graph.replace(op, graph.add_constant(weight, is_float(op->result(0)) ? op->result(0) : op->operand_source(kScale)));
}

// `quantize` stores weights in 8 or 16 bits, with a cast and for levels a factor along one axis.
void fold_cast(Graph& graph, Op cast) {
  const Value stored = cast->operand_source(0), result = cast->result(0);
  if (!is_float(result) || !is_float32(result) || !graph.is_stable(result) || !is_stored(graph, stored) ||
      !(is_float(stored) || dtype_of(stored).isa<pir::Int8Type>())) {
    return;
  }
  HostTensor weight = graph.constant(stored);
  Op product = only_reader(result);
  const Value factors = name_of(product) == "multiply" ? product->operand_source(1) : nullptr;
  const Dims shape = factors && graph.is_constant(factors) ? shape_of(factors) : Dims{};
  const auto axis = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
  const bool has_factors = !shape.empty() && shape.size() == weight.shape.size() && shape[axis] == weight.shape[axis] &&
                           compute::product(shape) == shape[axis] && graph.is_stable(product->result(0));
  if (has_factors) {
    const auto channel = channels_of(weight.shape, axis);
    const std::vector<float> steps = graph.constant(factors).values;
    for (size_t i = 0; i < weight.values.size(); ++i) weight.values[i] *= steps[channel(i)];
  }
  graph.replace(has_factors ? product : cast, graph.add_constant(weight, result));
}

bool is_scaled_back(Value levels) {
  for (auto use = levels.use_begin(); use != levels.use_end(); ++use) {
    if (name_of(use->owner()) != "dequantize_linear") return false;
  }
  return true;
}

void spell_out(Graph& graph, Op op, const Quantizer& quantizer) {
  const auto number = [&](float value) { return graph.add_number(op, value); };
  const auto scaled = [&](Value x, float factor, float bias, bool bias_after_scale) {
    return graph.add(op, "pd_op.scale", {x, number(factor)},
                     {{"bias", attribute(bias)}, {"bias_after_scale", attribute(bias_after_scale)}}, x.type());
  };
  Value x = op->operand_source(kX);
  if (quantizer.quantizes) {
    x = scaled(x, quantizer.gain(0), quantizer.zeros[0], true);
    x = graph.add(op, "pd_op.round", {x}, {{"decimals", attribute(0)}}, x.type());
    x = graph.add(op, "pd_op.clip", {x, number(quantizer.bottom), number(quantizer.top)}, {}, x.type());
  }
  if (quantizer.dequantizes) x = scaled(x, quantizer.scales[0] / quantizer.top, -quantizer.zeros[0], false);
  graph.replace(op, x);
}

// Paddle would compute an op of constants once, by the CPU's quantize_linear, which knows no zero points either. It
// leaves one that reads an input, and inference ignores the accumulator.
void keep_on_device(Graph& graph) {
  const std::vector<Op> ops = graph.ops();
  const auto first_input =
      std::ranges::find_if(ops, [](Op op) { return name_of(op) == "data" || name_of(op) == "feed"; });
  if (first_input == ops.end()) return;
  Op input = *first_input;
  std::unordered_set<Op> varying;
  for (Op outer : ops) {
    outer->Walk([&](Op op) {
      const std::string name = name_of(op);
      const bool varies = std::ranges::any_of(op->operands_source(), [&](Value value) {
        return value && (value.defining_op() == nullptr || varying.contains(value.defining_op()));
      });
      if (varies || name == "data" || name == "feed") {
        varying.insert(op);
      } else if ((name == "quantize_linear" || name == "dequantize_linear") && graph.has(op) &&
                 number_of(op, "is_test") != 0) {
        if (Op front = &input->GetParent()->front(); front != input) input->MoveTo(input->GetParent(), *front);
        op->operand(kAccumulator).set_source(input->result(0));
        varying.insert(op);
      }
    });
  }
}

// In inference, these leave their scale as it is.
bool keeps_scale(Op op) {
  const std::string name = name_of(op);
  return (name == "moving_average_abs_max_scale" || name.starts_with("fake_quantize_dequantize_moving_average")) &&
         number_of(op, "is_test") != 0;
}

bool is_read(const Graph& graph, pir::Attribute parameter) {
  return std::ranges::any_of(graph.all_named("parameter"), [&](Op op) {
    return op->attribute("parameter_name") == parameter && !op->result(0).use_empty();
  });
}

}  // namespace

void freeze_scales(Graph& graph) {
  for (Op store : graph.ops()) {
    const bool is_assignment = name_of(store) == "assign_out_";
    if (!is_assignment && name_of(store) != "set_parameter") continue;
    Op maker = store->operand_source(0).defining_op();
    const bool is_quantizer = maker != nullptr && (keeps_scale(maker) || name_of(maker).starts_with("fake_"));
    if (!is_quantizer || store->operand_source(0) == maker->result(0)) continue;
    if (is_assignment && keeps_scale(maker)) graph.replace(store, store->operand_source(1));
    if (!is_assignment && !is_read(graph, store->attribute("parameter_name"))) graph.remove_if_unread(store);
  }
  for (Op op : graph.ops()) {
    if (!graph.has(op) || !keeps_scale(op) || !op->name().ends_with('_')) continue;
    op->result(1).ReplaceAllUsesWith(op->operand_source(kScale));
    if (!gives_only_one(op)) continue;
    pir::AttributeMap attributes = op->attributes();
    attributes.erase("persistable");
    graph.replace(op, graph.add(op, op->name().substr(0, op->name().size() - 1), op->operands_source(), attributes));
  }
}

void dequantize_weights(Graph& graph) {
  for (Op op : graph.ops()) {
    if (!graph.has(op) || op->num_operands() == 0) continue;
    (name_of(op) == "cast" ? fold_cast : fold_quantizer)(graph, op);
  }
  keep_on_device(graph);
}

void spell_out_quantization(Graph& graph) {
  for (Op op : graph.ops()) {
    const Value x = graph.has(op) && op->num_operands() > 0 && op->num_results() > 0 ? op->operand_source(kX) : nullptr;
    if (!is_float(x) || !is_float32(x) || !graph.is_stable(x) || !graph.is_stable(op->result(0))) continue;
    if (name_of(op) == "moving_average_abs_max_scale" && number_of(op, "is_test") != 0 && gives_only_one(op)) {
      graph.replace(op, x);
      continue;
    }
    // Ties may fall the other way, so levels that the model gives out keep their own op.
    const auto quantizer = Quantizer::of(graph, op);
    if (quantizer && quantizer->scales.size() == 1 && quantizer->zeros[0] == std::rint(quantizer->zeros[0]) &&
        (quantizer->dequantizes || is_scaled_back(op->result(0)))) {
      spell_out(graph, op, *quantizer);
    }
  }
}

}  // namespace paddle_opencl::plugin
