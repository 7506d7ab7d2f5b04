#include "plugin/fusion/passes/affine.h"

#include <cmath>

#include "plugin/fusion/passes/elementwise.h"

namespace paddle_opencl::plugin {

void Affine::then(const std::vector<float>& factor, const std::vector<float>& term, bool divides) {
  for (size_t c = 0; c < factors.size(); ++c) {
    const double by = divides ? 1.0 / factor[c % factor.size()] : factor[c % factor.size()];
    factors[c] *= by;
    terms[c] = terms[c] * by + term[c % term.size()];
  }
}

Affine Affine::followed_by(Affine outer) const {
  for (size_t c = 0; c < factors.size(); ++c) {
    outer.terms[c] += terms[c] * outer.factors[c];
    outer.factors[c] *= factors[c];
  }
  return outer;
}

Channels Channels::last_of(Value value) {
  const Dims shape = shape_of(value);
  return {.axis = shape.size() - 1, .rank = shape.size(), .count = shape.empty() ? 0 : shape.back()};
}

bool Channels::has_one_each(const Graph& graph, Value value) const {
  if (!graph.is_constant(value)) return false;
  const Dims shape = shape_of(value);
  const int own = axis - (rank - shape.size());
  return shape.size() <= rank && (product(shape) == 1 || (own >= 0 && shape[own] == count && product(shape) == count));
}

HostTensor Channels::tensor(const std::vector<double>& values) const {
  HostTensor result{.shape = Dims::filled(rank - axis, 1), .values = {values.begin(), values.end()}};
  result.shape[0] = count;
  return result;
}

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

Value take_all(const Graph& graph, Value end, const Channels& channels, Affine& affine) {
  for (Op next = only_reader(end); next != nullptr && take(graph, next, end, channels, affine);
       next = only_reader(end)) {
    end = next->result(0);
  }
  return end;
}

Value add_factors(Graph& graph, Op place, Value x, const Channels& channels, const Affine& affine) {
  const Value factors = graph.add_constant(channels.tensor(affine.factors), x);
  return graph.add(place, "pd_op.multiply", {x, factors}, {}, x.type());
}

Value add_affine(Graph& graph, Op place, Value x, const Channels& channels, const Affine& affine) {
  const Value scaled = add_factors(graph, place, x, channels, affine);
  return graph.add(place, "pd_op.add", {scaled, graph.add_constant(channels.tensor(affine.terms), x)}, {}, x.type());
}

bool fits(const HostTensor& tensor, Value like) {
  constexpr float kLargestFloat16 = 65504;
  const float largest = dtype_of(like).isa<pir::Float16Type>() ? kLargestFloat16 : std::numeric_limits<float>::max();
  return std::ranges::all_of(tensor.values, [&](float value) { return std::abs(value) <= largest; });
}

}  // namespace paddle_opencl::plugin
