// A quantised activation is `clip(round(...))` within the range of int8, and then a `scale` that turns those levels
// back into what they stand for. Weights are quantised if each channel's are whole multiples of some step.

#include "compute/convolution/int8.h"

#include <cmath>
#include <numeric>

#include "compute/convolution/winograd.h"
#include "plugin/fusion/passes/chain.h"
#include "plugin/fusion/passes/linear.h"
#include "plugin/fusion/passes/requantize.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

using compute::FilterLayout;

bool is_level(double number) { return number >= -128 && number <= 127 && number == std::rint(number); }

Op made_by(Value value, std::string_view name) {
  return name_of(value.defining_op()) == name ? value.defining_op() : nullptr;
}

bool holds_levels(const Graph& graph, Value value) {
  Op clip = made_by(value, "clip");
  const auto step = clip != nullptr ? as_elementwise(graph, clip) : std::nullopt;
  if (!step || !is_float32(value) || !std::ranges::all_of(step->numbers, is_level)) return false;
  Op round = made_by(clip->operand_source(0), "round");
  return round != nullptr && as_elementwise(graph, round);
}

// x = transposed((levels - zero) * step)
struct Quantized {
  Value levels;
  double step = 1, zero = 0;
  Op transposition = nullptr;
};

std::optional<Quantized> quantized(const Graph& graph, Value x) {
  Quantized found{.levels = x, .transposition = made_by(x, "transpose")};
  if (found.transposition != nullptr) found.levels = found.transposition->operand_source(0);
  if (Op scale = made_by(found.levels, "scale")) {
    const auto step = as_elementwise(graph, scale);
    if (!step) return std::nullopt;
    found.levels = scale->operand_source(0);
    found.step = step->numbers[0];
    found.zero = -step->numbers[1] / (step->formula == "scale" ? found.step : 1);
  }
  return holds_levels(graph, found.levels) && is_level(found.zero) ? std::optional(found) : std::nullopt;
}

// Turns a channel's weights into levels and returns their step, if they are such multiples but for float32's rounding.
std::optional<double> to_levels(std::span<float> weights) {
  constexpr double kRounding = 1e-6;
  const double extreme = std::ranges::max(weights, {}, [](float each) { return std::abs(each); });
  if (extreme == 0) return 1;
  for (int top = 128; top > 0; --top) {
    const double step = -extreme / top;
    const auto is_multiple = [&](float each) {
      const double level = std::rint(each / step);
      return is_level(level) &&
             std::abs(each - level * step) <= kRounding * std::abs(extreme) + std::numeric_limits<float>::min();
    };
    if (!std::ranges::all_of(weights, is_multiple)) continue;
    for (float& each : weights) each = static_cast<float>(std::rint(each / step));
    return step;
  }
  return std::nullopt;
}

// [out, in, height, width]
Dims filter_shape(const Linear& linear) {
  const Dims shape = shape_of(linear.weights());
  if (linear.kind != Linear::Kind::kMatmul) return shape;
  return linear.is_transposed() ? Dims{shape[0], shape[1], 1, 1} : Dims{shape[1], shape[0], 1, 1};
}

FilterLayout layout_for(const Graph& graph, const Linear& linear) {
  const Dims filter = filter_shape(linear);
  const bool is_convolution = linear.kind == Linear::Kind::kConvolution && linear.output_axis() == 3;
  if (!is_convolution && linear.kind != Linear::Kind::kMatmul) return FilterLayout::kPlain;
  const FilterLayout layout = is_convolution ? compute::packed_layout(linear.form(), filter) : FilterLayout::kPanels;
  if (layout == FilterLayout::kTaps && filter[0] >= compute::kWholeVector) return layout;
  // Without VNNI, a CPU gains less from integers than from Winograd's method.
  const Capabilities& device = graph.device();
  if (is_convolution && device.cpu_style() && !device.has_vnni() &&
      compute::suits_winograd(device, linear.form().window, filter, {})) {
    return FilterLayout::kPlain;
  }
  const bool suits = layout == FilterLayout::kPanels && compute::int8::applies(device, filter);
  return suits ? FilterLayout::kInt8 : FilterLayout::kPlain;
}

compute::int8::Packed packed_for(const Capabilities& device, const Linear& linear, FilterLayout layout,
                                 const HostTensor& filter) {
  if (layout != FilterLayout::kInt8) return {pack_filter(device, layout, filter), DType::kInt8, 0};
  if (linear.kind == Linear::Kind::kConvolution && compute::int8::suits_winograd(device, linear.form().window, filter))
    return compute::int8::pack_for_winograd(device, filter);
  return compute::int8::pack_filter(device, filter);
}

class Int8Converter {
 public:
  explicit Int8Converter(Graph& graph) : graph_(graph) {}

  void convert(const Linear& linear) {
    const auto x = linear.holder == linear.op ? quantized(graph_, linear.x()) : std::nullopt;
    const FilterLayout layout = x ? layout_for(graph_, linear) : FilterLayout::kPlain;
    if (!x || layout == FilterLayout::kPlain) return;
    HostTensor filter = graph_.constant(linear.weights());
    if (linear.kind == Linear::Kind::kMatmul && !linear.is_transposed()) filter = permuted(filter, {1, 0});
    filter.shape = filter_shape(linear);

    std::vector<double> factors, terms;
    const size_t depth = filter.values.size() / filter.shape[0];
    for (size_t first = 0; first < filter.values.size(); first += depth) {
      const std::span weights = std::span(filter.values).subspan(first, depth);
      const auto step = to_levels(weights);
      if (!step) return;
      factors.push_back(*step * x->step);
      terms.push_back(-std::accumulate(weights.begin(), weights.end(), 0.0) * factors.back());
    }
    const compute::int8::Packed packed = packed_for(graph_.device(), linear, layout, filter);
    // The kernel sums levels, so the share of the zero point is taken out afterwards.
    for (double& term : terms) term *= x->zero + packed.lift;
    const Value sums = linear.in_int8(graph_, levels_of(*x), static_cast<int>(x->zero),
                                      graph_.add_constant(packed.words, packed.dtype), layout);
    graph_.replace(linear.op, sums);
    scale_channels(graph_, sums, factors, terms);
  }

 private:
  Value levels_of(const Quantized& x) {
    Op original = x.transposition;
    if (original == nullptr) return x.levels;
    Value& copy = transposed_[original];
    if (!copy)
      copy = graph_.add(original, original->name(), {x.levels}, original->attributes(), original->result(0).type());
    return copy;
  }

  Graph& graph_;
  std::unordered_map<Op, Value> transposed_;
};

// The same as holds_levels, once the ops are fused. The bounds are then the chain's last numbers.
bool makes_levels(Op op) {
  if (!is_fused(op) || !is_float(op->result(0)) || !is_float32(op->result(0))) return false;
  const auto [steps, arguments, numbers] = chain_of(op);
  return steps.size() >= 2 && steps.back() == "clip" && steps[steps.size() - 2] == "round" &&
         arguments[arguments.size() - 3] == OpChain::argument(OpChain::kStep, steps.size() - 2) &&
         std::all_of(numbers.end() - 2, numbers.end(), is_level);
}

// One step takes the place of those two.
void store_as_int8(Op op) {
  ChainAttributes ops = chain_of(op);
  ops.steps.pop_back();
  ops.steps.back() = "as_int8";
  ops.arguments.erase(ops.arguments.end() - 3);
  set_chain(op, ops);
  retype(op->result(0), DType::kInt8);
}

// Adds the transposed and pooled copies of some levels, and the ops that compute with them. It fails if one needs
// floats.
bool find_readers(const Graph& graph, Value levels, std::vector<Value>& copies, std::vector<Op>& readers) {
  if (!graph.is_stable(levels)) return false;
  for (auto use = levels.use_begin(); use != levels.use_end(); ++use) {
    Op op = use->owner();
    const bool is_listed = name_of(op) == "combine";
    if (is_listed) op = only_reader(op->result(0));
    if (op == nullptr || op->num_results() == 0 || !graph.is_made_here(op->result(0))) return false;
    if (name_of(op) == "transpose" || name_of(op) == "opencl_max_pool") {
      copies.push_back(op->result(0));
      if (!find_readers(graph, op->result(0), copies, readers)) return false;
      continue;
    }
    const bool is_float_x = is_listed && use->index() == 0 && name_of(op) != "opencl_elementwise" && !is_int8_layer(op);
    if (is_float_x || !can_be_fused(graph, op)) return false;
    if (std::ranges::count(readers, op) == 0) readers.push_back(op);
  }
  return true;
}

}  // namespace

void multiply_in_int8(Graph& graph) {
  Int8Converter converter(graph);
  for (Op op : graph.ops()) {
    if (const auto linear = graph.has(op) ? Linear::of(graph, op) : std::nullopt) converter.convert(*linear);
  }
  for (Op op : graph.ops()) {
    if (graph.has(op) && name_of(op) == "clip" && holds_levels(graph, op->result(0))) fold_into_levels(graph, op);
  }
}

void store_levels(Graph& graph) {
  std::vector<Op> makers = graph.ops(), all_readers;
  std::erase_if(makers, [](Op op) { return !makes_levels(op); });
  for (Op op : makers) {
    std::vector<Value> copies;
    std::vector<Op> readers;
    if (!find_readers(graph, op->result(0), copies, readers)) continue;
    for (Op reader : readers) all_readers.push_back(as_fused(graph, reader));
    store_as_int8(op);
    for (const Value copy : copies) retype(copy, DType::kInt8);
  }
  for (Op reader : all_readers) {
    if (is_float(reader->result(0))) store_as(reader, DType::kFloat32);
  }
}

}  // namespace paddle_opencl::plugin
