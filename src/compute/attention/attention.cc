#include "compute/attention/attention.h"

#include "compute/attention/launch.h"
#include "compute/attention/spans.formula.h"
#include "compute/autotune/choice.h"
#include "compute/copy/copy.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

using attention::Mode;
using attention::Pass;

void check(const Attention& form) {
  const auto& [q, k, v] = std::tie(form.q.shape, form.k.shape, form.v.shape);
  const bool quantized = form.pages && form.k.dtype == DType::kUInt8 && form.q.dtype == DType::kFloat32;
  require((form.k.dtype == form.q.dtype || quantized) && form.v.dtype == form.k.dtype,
          "query, key and value need one dtype");
  require(q[0] == (form.pages ? form.pages->shape : k)[0] && k[0] == v[0] && k[1] == v[1] && k[2] == v[2] &&
              q[3] == k[3] && k[1] > 0 && q[1] % k[1] == 0,
          "as [batch, heads, length, size], query {}, key {} and value {} do not fit together", q, k, v);
  if (std::max(q[3], v[3]) > kLargestHead) {
    fail(ErrorKind::kUnsupported, "heads of size {} are beyond the limit of {}", std::max(q[3], v[3]), kLargestHead);
  }
  require(std::max(form.most_queries * q[1], form.most_keys) < (1 << 30), "a sequence is too long");
  require(form.dropout >= 0 && form.dropout <= 1, "dropout must be from 0 to 1, but is {}", form.dropout);
}

void launch(const Target& target, const Pass& pass) {
  if (pass.first_result.empty() && pass.second_result.buffer == nullptr) return;
  const Attention& form = pass.form;
  check(form);
  if (pass.owned_rows() == 0 || form.q.shape[0] == 0) return;
  const attention::Plans plans = plans_for(target, pass);
  FixedVector<Option, attention::kMostPlans> options;
  for (const attention::Plan& plan : plans)
    options.push_back({.candidate = plan.name, .splits = plan.splits, .cost = plan.cost});
  const auto make = [&](int i) { run(target, pass, plans[i]); };
  const auto fit = [&](int i) { return fit_of(target, pass, plans[i]); };
  constexpr auto kKinds = std::to_array<std::string_view>({"attention", "weights", "query_gradient", "key_gradient"});
  FixedVector<const View*, 2> results{&pass.first_result};
  if (pass.mode == Mode::kKeyGrad) results.push_back(&pass.second_result);
  run_best(target,
           {.work = {.kind = kKinds.at(static_cast<size_t>(pass.mode)),
                     .dtype = info(form.q.dtype).name,
                     .sizes = {form.q.shape[0] * form.k.shape[1], pass.query_rows(), form.most_keys, pass.features()}},
            .options = options,
            .results = results,
            .run = std::cref(make),
            .fit = std::cref(fit)});
}

// `dots` has each query's dout . out.
void mask_grad(const Target& target, const Attention& form, const View& log_sums, const View& dots, const View& dout,
               const View& dmask) {
  const auto matrix = [&] {
    return target.temporary(log_sums.dtype, {form.q.shape[0], form.q.shape[1], form.most_queries, form.most_keys});
  };
  const auto weights_with = [&](double dropout) {
    Attention changed = form;
    changed.dropout = dropout;
    Temporary weights = matrix();
    attention_weights(target, changed, log_sums, weights);
    return weights;
  };
  const Temporary weights = weights_with(0);
  const Temporary kept = form.dropout > 0 ? weights_with(form.dropout) : weights;
  const Temporary slopes = matrix();
  const int64_t heads = form.k.shape[1];
  matmul(target, dout.split(1, heads), form.v.unsqueezed(2).swapped(3, 4), slopes.split(1, heads));
  sum_to(target, "slope, kept, dot, weight => weighted(slope, kept) - weighted(dot, weight)",
         {slopes, kept, dots, weights}, dmask);
}

}  // namespace

Temporary make_spans(const Target& target, const Attention& form, const Spans& spans) {
  Temporary table = target.temporary(DType::kInt64, {form.q.shape[0], SPAN_FIELDS});
  if (table.empty()) return table;
  map(target,
      formulas::checked_span{.first_query = spans.first_query,
                             .queries = spans.queries,
                             .first_key = spans.first_key,
                             .keys = spans.keys,
                             .causal_shift = spans.causal_shift,
                             .most_queries = form.most_queries,
                             .most_keys = form.most_keys,
                             .query_room = form.q.shape[2],
                             .key_room = form.key_positions()},
      {.first_query = table.at(1, SPAN_FIRST_QUERY),
       .queries = table.at(1, SPAN_QUERIES),
       .first_key = table.at(1, SPAN_FIRST_KEY),
       .keys = table.at(1, SPAN_KEYS),
       .causal_shift = table.at(1, SPAN_SHIFT)},
      DType::kInt64);
  return table;
}

void attend(const Target& target, const Attention& form, const View& out, const View& log_sums) {
  launch(target, {Mode::kForward, form, log_sums.unsqueezed(3), {}, out});
}

void attention_weights(const Target& target, const Attention& form, const View& log_sums, const View& weights) {
  zero(target, weights);
  launch(target, {Mode::kWeights, form, log_sums.unsqueezed(3), {}, weights});
}

void total_weights(const Target& target, const Attention& form, const View& log_sums, const View& totals) {
  // The totals are the gradient of values of size 1, if each head has its own and each output has a gradient of 1.
  const Dims& q = form.q.shape;
  require(form.k.shape[1] > 0 && q[1] % form.k.shape[1] == 0, "{} heads cannot share {}", q[1], form.k.shape[1]);
  const Temporary keys = target.temporary(form.k.dtype, {q[0], q[1], form.most_keys, form.k.shape[3]});
  copy(target, form.k.unsqueezed(2), keys.split(1, form.k.shape[1]));
  const Temporary one = target.temporary(form.q.dtype, {1});
  map(target, "x => x", {1.0}, {one}, totals.dtype);
  Attention apart = form;
  apart.k = keys;
  apart.v = one.broadcast_to(totals.unsqueezed(3).shape);
  const Temporary stats = target.temporary(totals.dtype, {q[0], q[1], q[2], STAT_COUNT});
  map(target, "x => x, 0, 1", {log_sums},
      {stats.at(3, STAT_LOG_SUM), stats.at(3, STAT_DOT), stats.at(3, STAT_CORRECTION)});
  const Temporary unwanted = target.temporary(totals.dtype, keys.shape);
  launch(target,
         {Mode::kKeyGrad, apart, stats, one.broadcast_to({q[0], q[1], q[2], 1}), unwanted, totals.unsqueezed(3)});
}

void attend_grad(const Target& target, const Attention& form, const View& out, const View& log_sums,
                 const AttentionGradients& gradients) {
  const auto stored = [&](const View& view) { return view.sliced(0, 0, attention::stored_entries(out)); };
  const View dout = stored(gradients.dout);
  const Temporary stats =
      target.temporary(math_type(out.dtype), {dout.shape[0], out.shape[1], out.shape[2], STAT_COUNT});
  reduce(target, "dout, out => total = SUM(dout * out); total", {dout, stored(out)}, only_axis(3),
         {.per_row = {stats.sliced(3, STAT_DOT, 1)}});
  // Either infinity may mark a query that sees no key.
  map(target, "x => where(x == -INFINITY, INFINITY, x)", {stored(log_sums)}, {stats.at(3, STAT_LOG_SUM)});
  const View all_stats = stats.broadcast_to({out.shape[0], out.shape[1], out.shape[2], STAT_COUNT});
  launch(target, {Mode::kQueryGrad, form, all_stats, gradients.dout, gradients.dq});
  launch(target, {Mode::kKeyGrad, form, all_stats, gradients.dout, gradients.dk, gradients.dv});
  if (gradients.dmask)
    mask_grad(target, form, log_sums, stats.sliced(3, STAT_DOT, 1), gradients.dout, *gradients.dmask);
}

}  // namespace paddle_opencl::compute
