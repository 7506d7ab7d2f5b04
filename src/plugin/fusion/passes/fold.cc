#include "plugin/fusion/passes/fold.h"

#include <cmath>

#include "plugin/fusion/passes/elementwise.h"
#include "plugin/fusion/passes/linear.h"
#include "plugin/fusion/passes/rewrites.h"

namespace paddle_opencl::plugin {
namespace {

constexpr float kLargestFloat16 = 65504;
constexpr float kSmallestFloat16 = 0x1p-14;  // that is normal

// y = x * factor + term, for each channel.
struct Affine {
  std::vector<double> factors, terms;

  explicit Affine(int64_t channels) : factors(channels, 1), terms(channels, 0) {}

  // Each has a value for each channel, or one for all.
  void then(const std::vector<float>& factor, const std::vector<float>& term, bool divides = false) {
    for (size_t c = 0; c < factors.size(); ++c) {
      const double by = divides ? 1.0 / factor[c % factor.size()] : factor[c % factor.size()];
      factors[c] *= by;
      terms[c] = terms[c] * by + term[c % term.size()];
    }
  }
};

// Where the channels lie in a tensor.
struct Channels {
  int axis;
  int rank;
  int64_t count;

  bool has_one_each(const Graph& graph, Value value) const {
    if (!graph.is_constant(value)) return false;
    const Dims shape = shape_of(value);
    const int own = axis - (rank - shape.size());
    return shape.size() <= rank &&
           (product(shape) == 1 || (own >= 0 && shape[own] == count && product(shape) == count));
  }

  HostTensor tensor(const std::vector<double>& values) const {
    HostTensor result{.shape = Dims::filled(rank - axis, 1), .values = {values.begin(), values.end()}};
    result.shape[0] = count;
    return result;
  }
};

bool is_frozen_norm(const Graph& graph, Op op) {
  if (name_of(op) != "batch_norm" && name_of(op) != "batch_norm_") return false;
  const bool frozen = number_of(op, "use_global_stats") != 0 ||
                      (number_of(op, "is_test") != 0 && number_of(op, "trainable_statistics") == 0);
  for (uint32_t i = 1; i < op->num_results(); ++i) {
    if (!op->result(i).use_empty()) return false;
  }
  for (uint32_t i = 1; i < op->num_operands(); ++i) {
    if (op->operand_source(i) && op->operand_source(i).type() && !graph.is_constant(op->operand_source(i)))
      return false;
  }
  return frozen && is_float(op->operand_source(0)) && graph.is_stable(op->operand_source(0)) &&
         graph.is_stable(op->result(0));
}

void take_norm(const Graph& graph, Op norm, Affine& affine) {
  const auto part = [&](int position, float fallback) {
    const Value value = norm->operand_source(position);
    return value && value.type() ? graph.constant(value).values : std::vector{fallback};
  };
  std::vector<float> mean = part(1, 0);
  std::vector<float> deviation = part(2, 1);
  for (float& each : mean) each = -each;
  for (float& each : deviation) each = static_cast<float>(std::sqrt(each + number_of(norm, "epsilon")));
  affine.then({1}, mean);
  affine.then(deviation, {0}, true);
  affine.then(part(3, 1), part(4, 0));
}

// Adds `op`, which reads x, to the function if it is such a function itself.
bool take(const Graph& graph, Op op, Value x, const Channels& channels, Affine& affine) {
  if (is_frozen_norm(graph, op) && channel_axis(op, channels.rank) == channels.axis) {
    take_norm(graph, op, affine);
    return true;
  }
  const auto step = as_elementwise(graph, op);
  if (!step) return false;
  if (step->formula.starts_with("scale")) {
    const auto [factor, bias] = std::array{static_cast<float>(step->numbers[0]), static_cast<float>(step->numbers[1])};
    affine.then({factor}, {step->formula == "scale" ? bias : bias * factor});
    return true;
  }
  if (step->tensors != 2) return false;
  const bool x_first = op->operand_source(0) == x;
  const Value other = op->operand_source(x_first ? 1 : 0);
  if (!channels.has_one_each(graph, other)) return false;
  const std::vector<float> values = graph.constant(other).values;
  if (step->formula == "add") {
    affine.then({1}, values);
  } else if (step->formula == "subtract") {
    affine.then({-1}, values);
    if (x_first) affine.then({-1}, {0});
  } else if (step->formula == "multiply" || (step->formula == "divide" && x_first)) {
    affine.then(values, {0}, step->formula == "divide");
  } else {
    return false;
  }
  return true;
}

// The same for one reader after another. It returns the last result.
Value take_all(const Graph& graph, Value end, const Channels& channels, Affine& affine) {
  for (Op next = only_reader(end); next != nullptr && take(graph, next, end, channels, affine);
       next = only_reader(end)) {
    end = next->result(0);
  }
  return end;
}

// Before `place`.
Value add_affine(Graph& graph, Op place, Value x, const Channels& channels, const Affine& affine) {
  const Value factors = graph.add_constant(channels.tensor(affine.factors), x);
  const Value scaled = graph.add(place, "pd_op.multiply", {x, factors}, {}, x.type());
  return graph.add(place, "pd_op.add", {scaled, graph.add_constant(channels.tensor(affine.terms), x)}, {}, x.type());
}

bool fits(const HostTensor& tensor, Value like) {
  const float largest = dtype_of(like).isa<pir::Float16Type>() ? kLargestFloat16 : std::numeric_limits<float>::max();
  return std::ranges::all_of(tensor.values, [&](float value) { return std::abs(value) <= largest; });
}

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

void scale_channels(Graph& graph, Value sums, const std::vector<double>& factors, const std::vector<double>& terms) {
  const int rank = shape_of(sums).size();
  const Channels channels{.axis = rank - 1, .rank = rank, .count = std::ssize(factors)};
  Affine affine(channels.count);
  affine.factors = factors;
  affine.terms = terms;
  Value end = take_all(graph, sums, channels, affine);
  const Value scaled = add_affine(graph, after(sums.defining_op()), sums, channels, affine);
  Op first = scaled.defining_op()->operand_source(0).defining_op();
  end.ReplaceUsesWithIf(scaled, [&](pir::OpOperand use) { return use.owner() != first; });
  graph.remove_if_unread(end.defining_op());
}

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
