#include <cmath>

#include "paddle/fluid/pir/dialect/operator/ir/op_attribute.h"
#include "plugin/fusion/passes/rewrites.h"
#include "plugin/fusion/passes/training.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int64_t kOpen = -1;  // a size that only the run will tell
constexpr int64_t kLargestFusedHead = 128;
// Between [batch, heads, tokens, size], which products take, and [batch, tokens, heads, size], which flash_attn does.
constexpr std::array kSwapHeads{0, 2, 1, 3};

struct Scaled {
  Value value;
  double factor = 1;
};

struct AttentionMatch {
  Scaled q;  // with the factor of the scores too
  Value k, v, mask;
  double dropout = 0;
  bool k_is_transposed = false;  // as [batch, heads, size, tokens]

  Dims key_shape() const {
    Dims shape = shape_of(k);
    if (k_is_transposed) std::swap(shape[2], shape[3]);
    return shape;
  }
};

// The number that a `full` op holds, in all its digits.
std::optional<double> number_held(const Graph& graph, Value value) {
  Op fill = value.defining_op();
  return name_of(fill) == "full" && graph.is_stable(value) ? std::optional(number_of(fill, "value")) : std::nullopt;
}

Value uncast(const Graph& graph, Value value) {
  Op cast = graph.absorbable(value, "cast");
  return cast != nullptr ? cast->operand_source(0) : value;
}

Scaled unscaled(const Graph& graph, Value value) {
  Op scale = graph.absorbable(value, "scale");
  if (scale == nullptr || number_of(scale, "bias") != 0) return {value};
  const auto factor = number_held(graph, scale->operand_source(1));
  return factor ? Scaled{scale->operand_source(0), *factor} : Scaled{value};
}

// Whether it is a float16 result, widened and perhaps given a bias, as auto_cast leaves a projection.
bool was_float16(Value value) {
  for (const char* name : {"transpose", "reshape", "add", "cast"}) {
    if (Op op = producer(value, name)) value = op->operand_source(0);
  }
  return dtype_of(value).isa<pir::Float16Type>();
}

// auto_cast narrows a query after it is scaled. It may be narrowed before instead, if that cannot overflow.
Scaled unscaled_query(const Graph& graph, Value query) {
  const Scaled wide = unscaled(graph, uncast(graph, query));
  const bool fits =
      dtype_of(wide.value) == dtype_of(query) || dtype_of(query).isa<pir::BFloat16Type>() || was_float16(wide.value);
  return fits && is_float(wide.value) ? wide : Scaled{query};
}

bool is_product(Op op) { return op != nullptr && number_of(op, "transpose_x") == 0; }

// The probability, unless flash_attn would drop otherwise than this op.
std::optional<double> dropout_of(const Graph& graph, Op op) {
  const auto probability = number_held(graph, op->operand_source(2));
  if (!probability || op->operand_source(1) || number_of(op, "fix_seed") != 0 ||
      text_of(op, "mode") != "upscale_in_train")
    return std::nullopt;
  return number_of(op, "is_test") != 0 ? 0 : *probability;
}

std::optional<AttentionMatch> match_attention(const Graph& graph, Op last) {
  if (!is_product(producer(last->result(0), "matmul")) || number_of(last, "transpose_y") != 0) return std::nullopt;
  AttentionMatch found{.v = last->operand_source(1)};
  Value weights = uncast(graph, last->operand_source(0));
  if (Op dropout = graph.absorbable(weights, "dropout")) {
    const auto probability = dropout_of(graph, dropout);
    if (!probability) return std::nullopt;
    found.dropout = *probability;
    weights = uncast(graph, dropout->operand_source(0));
  }
  Op softmax = graph.absorbable(weights, "softmax");
  if (softmax == nullptr || (number_of(softmax, "axis") != -1 && number_of(softmax, "axis") != 3)) return std::nullopt;
  Value logits = uncast(graph, softmax->operand_source(0));
  if (Op add = graph.absorbable(logits, "add")) {
    logits = add->operand_source(0);
    found.mask = add->operand_source(1);
  }
  const Scaled scores = unscaled(graph, logits);
  Op first = graph.absorbable(scores.value, "matmul");
  if (!is_product(first) || dtype_of(scores.value) != dtype_of(first->operand_source(1))) return std::nullopt;
  found.k = first->operand_source(1);
  found.k_is_transposed = number_of(first, "transpose_y") == 0;
  found.q = unscaled_query(graph, first->operand_source(0));
  found.q.factor *= scores.factor;
  return found;
}

// One that widens the scores would change the result's declared shape.
bool suits_mask(Value mask, const Dims& scores) {
  const Dims sizes = shape_of(mask);
  if (sizes.size() != 4) return false;
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t given = sizes[axis], needed = scores[axis];
    if (given != 1 && given != needed && (needed == 1 || (given != kOpen && needed != kOpen))) return false;
  }
  return true;
}

// An open batch or length may be 1 in one operand only, and the kernel then broadcasts it. Heads must be known.
bool suits_kernel(const Graph& graph, const AttentionMatch& match) {
  for (const Value operand : {match.q.value, match.k, match.v, match.mask}) {
    if (operand && (!is_float(operand) || !graph.is_stable(operand) || shape_of(operand).size() != 4)) return false;
  }
  const Dims q = shape_of(match.q.value), k = match.key_shape();
  const bool sizes_fit = q[0] == k[0] && q[1] == k[1] && q[1] != kOpen && k == shape_of(match.v) && q[3] == k[3] &&
                         q[3] > 0 && q[3] <= kLargestFusedHead;
  const bool mask_fits =
      !match.mask || (dtype_of(match.mask) == dtype_of(match.k) && suits_mask(match.mask, {q[0], q[1], q[2], k[2]}));
  // The kernel draws each number three times, which only a GPU can afford.
  const bool dropout_pays = match.dropout == 0 || (match.dropout < 1 && !graph.device().cpu_style());
  return sizes_fit && mask_fits && dropout_pays && dtype_of(match.k) == dtype_of(match.v);
}

// Adds ops before one place.
struct AttentionBuilder {
  Graph& graph;
  Op place;

  static bool swaps_heads(Op op) { return op != nullptr && std::ranges::equal(integers_of(op, "perm"), kSwapHeads); }

  // Lets a kernel's result stand for the last product. Most layers swap the heads back next, and then it serves as it
  // is.
  void replace_product(Value fused) const {
    Op replaced = graph.is_stable(place->result(0)) ? only_reader(place->result(0)) : nullptr;
    if (name_of(replaced) != "transpose" || !swaps_heads(producer(replaced->result(0), "transpose"))) {
      replaced = place;
      fused = swap_heads(fused);
    }
    set_has_gradient(fused, has_gradient(replaced->result(0)));
    graph.replace(replaced, fused);
  }

  Value swap_heads(Value value) const {
    Op earlier = producer(value, "transpose");
    if (swaps_heads(earlier) && graph.is_stable(earlier->operand_source(0))) return earlier->operand_source(0);
    return graph.add(place, "pd_op.transpose", {value}, {{"perm", list_attribute(kSwapHeads)}});
  }

  Value cast(Value value, phi::DataType dtype) const {
    if (!value || paddle_dtype(value) == dtype) return value;
    return graph.add(place, "pd_op.cast", {value},
                     {{"dtype", paddle::dialect::DataTypeAttribute::get(place->ir_context(), dtype)}});
  }

  Value scale(Value value, double factor) const {
    pir::IrContext* context = place->ir_context();
    const Value number = graph.add(place, "pd_op.full", {},
                                   {{"shape", paddle::dialect::IntArrayAttribute::get(context, phi::IntArray({1}))},
                                    {"value", pir::DoubleAttribute::get(context, factor)},
                                    {"dtype", paddle::dialect::DataTypeAttribute::get(context, phi::DataType::FLOAT32)},
                                    {"place", paddle::dialect::PlaceAttribute::get(context, phi::CPUPlace())}});
    return graph.add(place, "pd_op.scale", {value, number},
                     {{"bias", attribute(0.0F)}, {"bias_after_scale", attribute(true)}});
  }

  // The kernel's scale is fixed, so a further factor goes into the query, which must neither round nor overflow.
  Value flash_attention(const AttentionMatch& match) const {
    const double factor = match.q.factor * std::sqrt(static_cast<double>(shape_of(match.k)[3]));
    const bool scales = std::abs(factor - 1) > 1e-6;
    int exponent = 0;
    const phi::DataType dtype = paddle_dtype(match.k);
    const bool is_exact = !scales || (dtype == phi::DataType::BFLOAT16 && std::frexp(factor, &exponent) == 0.5);
    const phi::DataType math = is_exact ? dtype : phi::DataType::FLOAT32;
    const Value q = cast(cast(swap_heads(match.q.value), dtype), math);
    const Value out = graph.add(place, "pd_op.flash_attn",
                                {scales ? scale(q, factor) : q, cast(swap_heads(match.k), math),
                                 cast(swap_heads(match.v), math), nullptr, cast(match.mask, math)},
                                {{"dropout", attribute(static_cast<float>(match.dropout))},
                                 {"causal", attribute(false)},
                                 {"return_softmax", attribute(false)},
                                 {"is_test", attribute(false)},
                                 {"rng_name", attribute(std::string())}});
    return cast(out, dtype);
  }
};

// Where [batch, heads, tokens, size] lies in a tensor. That may have a fifth axis, on which q, k and v are stacked.
struct HeadsWithin {
  Value tensor;
  Dims axes{0, 1, 2, 3};  // the fifth comes last
  int64_t entry = 0;      // along the fifth

  bool has_features_last() const { return axes[3] == axes.size() - 1; }
};

// The same within the operand of the transposition or the subscript that makes the tensor.
std::optional<HeadsWithin> one_op_earlier(const Graph& graph, HeadsWithin heads) {
  Op op = heads.tensor.defining_op();
  const bool transposes = name_of(op) == "transpose";
  if ((!transposes && name_of(op) != "slice") || !graph.is_stable(op->operand_source(0))) return std::nullopt;
  heads.tensor = op->operand_source(0);
  if (transposes) {
    for (int64_t& axis : heads.axes) axis = order_of(op)[axis];
    return heads;
  }
  const Dims sliced = integers_of(op, "axes");
  Op starts = op->operand_source(1).defining_op();
  if (heads.axes.size() != 4 || sliced.size() != 1 || integers_of(op, "decrease_axis") != sliced ||
      name_of(starts) != "full_int_array")
    return std::nullopt;
  const int stacked = compute::normalize_axis(sliced[0], 5);
  heads.entry = integers_of(starts, "value")[0];
  if (heads.entry < 0 || heads.entry >= shape_of(heads.tensor)[stacked]) return std::nullopt;
  for (int64_t& axis : heads.axes) axis += axis >= stacked ? 1 : 0;
  heads.axes.push_back(stacked);
  return heads;
}

// As far back as the features stay neighbours.
HeadsWithin earliest(const Graph& graph, HeadsWithin heads) {
  for (std::optional earlier = heads; earlier; earlier = one_op_earlier(graph, *earlier)) {
    if (earlier->has_features_last()) heads = *earlier;
  }
  return heads;
}

}  // namespace

void fuse_attention(Graph& graph) {
  for (Op last : graph.ops()) {
    if (!graph.has(last) || name_of(last) != "matmul") continue;
    const auto match = match_attention(graph, last);
    // The kernel has no gradient for a mask.
    if (!match || match->k_is_transposed || has_gradient(match->mask) || !suits_kernel(graph, *match)) continue;
    const AttentionBuilder builder{.graph = graph, .place = last};
    builder.replace_product(builder.flash_attention(*match));
  }
}

void fuse_attention_for_inference(Graph& graph) {
  for (Op last : graph.ops()) {
    if (!graph.has(last) || name_of(last) != "matmul") continue;
    const auto match = match_attention(graph, last);
    if (!match || match->dropout > 0 || !suits_kernel(graph, *match) || dtype_of(match->q.value) != dtype_of(match->k))
      continue;
    const std::array operands{earliest(graph, {match->q.value}),
                              earliest(graph, {match->k, match->k_is_transposed ? Dims{0, 1, 3, 2} : Dims{0, 1, 2, 3}}),
                              earliest(graph, {match->v})};
    if (!operands[1].has_features_last()) continue;
    std::vector<Value> tensors;
    std::vector<int64_t> axes, entries;
    for (const HeadsWithin& each : operands) {
      tensors.push_back(each.tensor);
      axes.insert(axes.end(), each.axes.begin(), each.axes.end());
      entries.push_back(each.entry);
    }
    if (match->mask) tensors.push_back(match->mask);
    const pir::AttributeMap attributes{{"axes", list_attribute(axes)},
                                       {"entries", list_attribute(entries)},
                                       {"scale", attribute(static_cast<float>(match->q.factor))}};
    Dims shape = shape_of(last->result(0));
    std::swap(shape[1], shape[2]);
    AttentionBuilder{.graph = graph, .place = last}.replace_product(
        graph.add_fused(last, "opencl_attention", tensors, attributes, {with_shape(last->result(0), shape)}));
  }
}

void copy_for_attention_gradients(Graph& graph) {
  const auto may_change = [&](Value value) {
    const Aliases& aliases = graph.aliases();
    return value && (aliases.is_written(value) || aliases.is_external(value) || aliases.is_returned(value));
  };
  for (Op op : graph.ops()) {
    if (name_of(op) != "flash_attn" || !has_gradient(op->result(0))) continue;
    for (pir::OpOperand operand : op->operands()) {
      if (may_change(operand.source())) operand.set_source(graph.add(op, "pd_op.assign", {operand.source()}, {}));
    }
    if (const Value out = op->result(0); may_change(out)) {
      const Value copy = graph.add(after(op), "pd_op.assign", {out}, {});
      out.ReplaceUsesWithIf(copy, [&](pir::OpOperand use) { return use.owner() != copy.defining_op(); });
    }
  }
}

}  // namespace paddle_opencl::plugin
