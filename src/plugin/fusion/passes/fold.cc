#include <cmath>

#include "plugin/fusion/passes/affine.h"
#include "plugin/fusion/passes/linear.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

constexpr float kSmallestFloat16 = 0x1p-14;  // that is normal

// Nothing if they overflow, or if a channel shrinks until its typical weight is subnormal and has lost digits.
std::optional<HostTensor> scaled_weights(const Graph& graph, const Linear& linear, const std::vector<double>& factors) {
  HostTensor weights = graph.constant(linear.weights());
  const bool outputs_first =
      linear.kind == Linear::Kind::kMatmul ? linear.is_transposed() : linear.kind == Linear::Kind::kConvolution;
  const int64_t run = product(Dims(weights.shape.begin() + (outputs_first ? 1 : 2), weights.shape.end()));
  std::vector<double> squares(factors.size());
  for (int64_t line = 0; line * run < std::ssize(weights.values); ++line) {
    const size_t channel = line % factors.size();
    for (float& value : std::span(weights.values).subspan(line * run, run)) {
      const double scaled = value * factors[channel];
      squares[channel] += scaled * scaled;
      value = static_cast<float>(scaled);
    }
  }
  const double smallest =
      dtype_of(linear.weights()).isa<pir::Float16Type>() ? kSmallestFloat16 : std::numeric_limits<float>::min();
  const double each = static_cast<double>(weights.values.size()) / static_cast<double>(factors.size());
  for (size_t c = 0; c < factors.size(); ++c) {
    if (std::abs(factors[c]) < 1 && squares[c] > 0 && std::sqrt(squares[c] / each) < smallest) return std::nullopt;
  }
  return fits(weights, linear.weights()) ? std::optional(std::move(weights)) : std::nullopt;
}

void fold_into(Graph& graph, const Linear& linear) {
  if (linear.holder != linear.op || (linear.kind == Linear::Kind::kTransposed && linear.form().groups != 1)) return;
  const Value sums = linear.op->result(0);
  const Channels channels{
      .axis = linear.output_axis(), .rank = shape_of(sums).size(), .count = shape_of(sums)[linear.output_axis()]};
  if (channels.count <= 0) return;
  Affine affine(channels.count);
  const Value end = take_all(graph, sums, channels, affine);
  if (end == sums) return;
  const HostTensor bias = channels.tensor(affine.terms);
  if (!fits(bias, sums)) return;
  if (std::ranges::count(affine.factors, 1.0) != channels.count) {
    const auto weights = scaled_weights(graph, linear, affine.factors);
    if (!weights) return;
    graph.set_operand(linear.op, 1, graph.add_constant(*weights, sums));
  }
  Op last = end.defining_op();
  const Value biased = graph.add(last, "pd_op.add", {sums, graph.add_constant(bias, sums)}, {}, end.type());
  graph.replace(last, biased);
}

// A norm on its own becomes ops that can be fused.
void spell_out(Graph& graph, Op norm) {
  const Value x = norm->operand_source(0);
  const int rank = shape_of(x).size();
  const Channels channels{
      .axis = channel_axis(norm, rank), .rank = rank, .count = product(shape_of(norm->operand_source(1)))};
  Affine affine(channels.count);
  take_norm(graph, norm, affine);
  if (!is_float32(x)) return;  // its statistics are wider than it is
  graph.replace(norm, add_affine(graph, norm, x, channels, affine));
}

}  // namespace

void fold_constants(Graph& graph) {
  for (Op op : graph.ops()) {
    if (!graph.has(op)) continue;
    if (const auto linear = Linear::of(graph, op)) {
      fold_into(graph, *linear);
    } else if (is_frozen_norm(graph, op)) {
      spell_out(graph, op);
    }
  }
}

}  // namespace paddle_opencl::plugin
