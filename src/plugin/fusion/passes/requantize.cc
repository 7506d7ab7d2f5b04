#include "plugin/fusion/passes/requantize.h"

#include "plugin/fusion/passes/affine.h"
#include "plugin/fusion/passes/elementwise.h"
#include "plugin/fusion/passes/linear.h"

namespace paddle_opencl::plugin {
namespace {

// One of the parts that add up to a value.
struct Summand {
  Value x;
  Affine affine;

  bool is_layer() const { return is_int8_layer(x.defining_op()); }
};

// The op that makes a value, if nothing else reads that.
Op private_maker(const Graph& graph, Value value) {
  return value.HasOneUse() && graph.is_made_here(value) && graph.is_stable(value) ? value.defining_op() : nullptr;
}

Op private_step(const Graph& graph, Value value) {
  Op op = private_maker(graph, value);
  return op != nullptr && as_elementwise(graph, op) ? op : nullptr;
}

// The same summand, from before the constant factors and terms that make its x.
Summand unwound(const Graph& graph, Summand summand, const Channels& channels) {
  while (Op op = private_step(graph, summand.x)) {
    const Value x = op->operand_source(op->num_operands() == 2 && graph.is_constant(op->operand_source(0)) ? 1 : 0);
    Affine inner(channels.count);
    if (shape_of(x) != shape_of(summand.x) || !take(graph, op, x, channels, inner)) break;
    summand = {x, inner.followed_by(summand.affine)};
  }
  return summand;
}

void split_into(std::vector<Summand>& summands, const Graph& graph, const Summand& whole, const Channels& channels) {
  const Summand summand = unwound(graph, whole, channels);
  Op sum = private_step(graph, summand.x);
  const auto is_alike = [&](Value each) { return shape_of(each) == shape_of(summand.x); };
  if (name_of(sum) != "add" || !std::ranges::all_of(sum->operands_source(), is_alike)) {
    summands.push_back(summand);
    return;
  }
  Affine factors = summand.affine;
  std::ranges::fill(factors.terms, 0);
  split_into(summands, graph, {sum->operand_source(0), factors}, channels);
  split_into(summands, graph, {sum->operand_source(1), summand.affine}, channels);
}

// Adds up the summands before `place`, if one is an int8 layer. That takes the terms of those that are none.
Value add_summands(Graph& graph, Op place, std::vector<Summand> summands, const Channels& channels) {
  const auto layer = std::ranges::find_if(summands, &Summand::is_layer);
  if (layer == summands.end()) return nullptr;
  std::vector<double>& terms = layer->affine.terms;
  for (const Summand& other : summands) {
    if (!other.is_layer()) std::ranges::transform(terms, other.affine.terms, terms.begin(), std::plus{});
  }
  for (const auto& [x, affine] : summands) {
    if (!fits(channels.tensor(affine.factors), x) || !fits(channels.tensor(affine.terms), x)) return nullptr;
  }
  Value total;
  for (const Summand& each : summands) {
    const Value part = (each.is_layer() ? add_affine : add_factors)(graph, place, each.x, channels, each.affine);
    total = total ? graph.add(place, "pd_op.add", {total, part}, {}, part.type()) : part;
  }
  return total;
}

// The attributes of an opencl_max_pool, for a max pool whose small windows all hold a pixel.
std::optional<pir::AttributeMap> as_max_pool(const Graph& graph, Op op, const Channels& channels) {
  if (name_of(op) != "pool2d" || text_of(op, "pooling_type") != "max" || channel_axis(op, 4) != 3 ||
      channels.count < compute::kWholeVector || !graph.is_stable(op->operand_source(0)))
    return std::nullopt;
  for (const char* option : {"ceil_mode", "global_pooling", "adaptive"}) {
    if (number_of(op, option) != 0) return std::nullopt;
  }
  Op window = op->operand_source(1).defining_op();
  if (name_of(window) != "full_int_array") return std::nullopt;
  const Dims taps = integers_of(window, "value"), strides = integers_of(op, "strides");
  const Dims paddings = integers_of(op, "paddings");
  if (std::ranges::max(taps) > 3 || std::ranges::max(strides) > 3 ||
      std::ranges::max(paddings) >= std::ranges::min(taps))
    return std::nullopt;
  return pir::AttributeMap{{"taps", list_attribute(taps)},
                           {"strides", list_attribute(strides)},
                           {"paddings", list_attribute(paddings)},
                           {"padding_algorithm", op->attribute("padding_algorithm")}};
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

void fold_into_levels(Graph& graph, Op clip) {
  Op round = private_step(graph, clip->operand_source(0));
  Value levels = clip->result(0);
  const Channels channels = Channels::last_of(levels);
  if (round == nullptr || channels.count <= 0) return;
  Summand whole = unwound(graph, {round->operand_source(0), Affine(channels.count)}, channels);
  const auto pool = whole.affine.rises() ? as_max_pool(graph, private_maker(graph, whole.x), channels) : std::nullopt;
  if (pool) whole = unwound(graph, {whole.x.defining_op()->operand_source(0), whole.affine}, channels);
  Op relu = private_step(graph, whole.x);
  const double lowest = as_elementwise(graph, clip)->numbers[0];
  if (name_of(relu) == "relu" && whole.affine.rises() && std::ranges::max(whole.affine.terms) <= lowest)
    whole.x = relu->operand_source(0);

  std::vector<Summand> summands;
  split_into(summands, graph, whole, channels);
  const Value total = add_summands(graph, round, summands, channels);
  if (!total) return;
  graph.set_operand(round, 0, total);
  if (!pool) return;
  const Value pooled = graph.add_fused(after(clip), "opencl_max_pool", {levels}, *pool, {levels.type()});
  Op list = pooled.defining_op()->operand_source(0).defining_op();
  levels.ReplaceUsesWithIf(pooled, [&](pir::OpOperand use) { return use.owner() != list; });
  for (Op op : {round, clip}) op->result(0).set_type(total.type());
  retype_list(list);
}

}  // namespace paddle_opencl::plugin
