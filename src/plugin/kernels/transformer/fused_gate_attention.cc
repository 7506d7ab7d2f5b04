// AlphaFold's attention, whose output passes through a gate. Tokens are [batch, sequences, length, features].

#include <cmath>

#include "compute/copy/copy.h"
#include "compute/normalization/softmax.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/transformer/sublayer.h"

namespace paddle_opencl::plugin {
namespace {

// From [inputs, heads, size].
View matrix_of(const View& weight) {
  return weight.reshaped({weight.shape[0], weight.size() / std::max<int64_t>(weight.shape[0], 1)});
}

// The three weights as [inputs, outputs]. A merged one is [3, heads, size, inputs].
View projection(const View& weight, bool merged, int which) {
  return merged ? weight.at(0, which).matrix().swapped(0, 1) : matrix_of(weight);
}

// Of tokens [batch, sequences, length, heads, size].
View by_head(const View& x) { return x.swapped(2, 3); }
View rows_of(const View& x) { return x.reshaped({x.shape[0] * x.shape[1] * x.shape[2], x.shape[3] * x.shape[4]}); }

struct Projections {
  const Context& ctx;
  In query;
  Maybe key;
  std::array<const DenseTensor*, 3> weights;
  bool merged;

  Projections(const Context& context, In queries, Maybe keys, Maybe for_q, Maybe for_k, Maybe for_v, Maybe for_all,
              bool is_merged)
      : ctx(context),
        query(queries),
        key(keys),
        weights{for_q.get_ptr(), for_k.get_ptr(), for_v.get_ptr()},
        merged(is_merged) {
    if (merged) weights.fill(for_all.get_ptr());
    require(std::ranges::count(weights, nullptr) == 0 && weights[0]->dims().size() == (merged ? 4 : 3) &&
                query.dims().size() == 4,
            "needs a query of 4 axes, and qkv_weight or else all three others");
  }

  In input(int which) const { return which == 0 || merged || !key ? query : *key; }
  LinearLayer linear(int which) const { return {ctx, projection(ctx.view(*weights.at(which)), merged, which)}; }
  double scale() const { return 1 / std::sqrt(static_cast<double>(weights[0]->dims()[2])); }

  std::array<Temporary, 3> run() const {
    std::array<Temporary, 3> qkv;
    for (int i = 0; i < 3; ++i) {
      const Dims tokens = shape_of(input(i));
      qkv.at(i) = ctx.temporary(dtype_of(query.dtype()),
                                {tokens[0], tokens[1], tokens[2], weights[0]->dims()[1], weights[0]->dims()[2]});
      linear(i)(ctx.view(input(i)).matrix(), rows_of(qkv.at(i)));
    }
    return qkv;
  }
};

// Two masks that broadcast along different axes would add up to a matrix of scores, so it keeps that. The gradient is
// given `kept_scores` or `kept_sums`, by `flash`, and makes q, k and v again.
void fused_gate_attention(const Context& ctx, In query, Maybe key, Maybe for_q, Maybe for_k, Maybe for_v, Maybe for_all,
                          Maybe shared_bias, Maybe mask, Maybe gate_weight, Maybe gate_bias, In weight, In bias,
                          bool gates, bool merged, bool flash, Out q_out, Out k_out, Out v_out, Out qkv_out,
                          Out kept_scores, Out kept_sums, Out heads_out, Out gates_out, Out out) {
  require(!gates || gate_weight.is_initialized(), "has_gating needs gate_linear_weight");
  leave_empty(ctx, {q_out, k_out, v_out, qkv_out, kept_scores, kept_sums, gates_out}, query.dtype());
  const Projections projections(ctx, query, key, for_q, for_k, for_v, for_all, merged);
  const auto [q, k, v] = projections.run();
  const Temporary scores =
      ctx.temporary(math_type(q.dtype), {q.shape[0], q.shape[1], q.shape[3], q.shape[2], k.shape[2]});
  compute::matmul(ctx, by_head(q), by_head(k).swapped(3, 4), scores, {.alpha = projections.scale()});
  if (shared_bias) compute::add(ctx, scores, ctx.view(*shared_bias), scores);
  const View weights = ctx.output(flash ? kept_sums : kept_scores, query.dtype(), scores.shape);
  mask ? compute::masked_softmax(ctx, scores, ctx.view(*mask), weights) : compute::softmax(ctx, scores, 4, weights);
  const View attended = ctx.output(heads_out, query.dtype(), q.shape);
  compute::matmul(ctx, weights, by_head(v), by_head(attended));

  Temporary gated{rows_of(attended), nullptr};
  if (gates) {
    const View before = ctx.output(gates_out, query.dtype(), gated.shape);
    LinearLayer{ctx, matrix_of(ctx.view(*gate_weight)), gate_bias.get_ptr()}(ctx.view(query).matrix(), before);
    gated = ctx.temporary(q.dtype, before.shape);
    compute::map(ctx, "x, y => sigmoid(x) * y", {before, rows_of(attended)}, {gated});
  }
  LinearLayer{ctx, ctx.view(weight).matrix(), &bias}(gated, ctx.output_like(out, query)->matrix());
}

void fused_gate_attention_grad(const Context& ctx, In query, Maybe key, Maybe for_q, Maybe for_k, Maybe for_v,
                               Maybe for_all, Maybe shared_bias, Maybe /*mask*/, Maybe gate_weight, Maybe gate_bias,
                               In weight, In bias, Maybe /*q_out*/, Maybe /*k_out*/, Maybe /*v_out*/, Maybe /*qkv_out*/,
                               Maybe kept_scores, Maybe kept_sums, In heads_out, Maybe gates_out, In dout, bool gates,
                               bool merged, bool flash, Out dquery, Out dkey, Out dfor_q, Out dfor_k, Out dfor_v,
                               Out dfor_all, Out dshared_bias, Out dgate_weight, Out dgate_bias, Out dweight,
                               Out dbias) {
  const Projections projections(ctx, query, key, for_q, for_k, for_v, for_all, merged);
  const auto [q, k, v] = projections.run();
  const View tokens = ctx.view(query).matrix();
  const View dy = ctx.view(dout).matrix();
  const auto gradient = [&](Out to, In model, auto shaped) {
    return to != nullptr ? Output(shaped(*ctx.output_like(to, model))) : std::nullopt;
  };
  const auto zeros_like = [&](In model) {
    Temporary sums = ctx.temporary(math_type(q.dtype), shape_of(model));
    compute::zero(ctx, sums);
    return sums;
  };
  const Temporary to_query = zeros_like(query);
  const bool has_keys = &projections.input(1) != &query;
  const Temporary to_key = has_keys ? zeros_like(*key) : to_query;

  const LinearLayer last{ctx, ctx.view(weight).matrix(), &bias};
  const Temporary dattended = ctx.temporary(q.dtype, q.shape);
  last.input_grad(dy, rows_of(dattended));
  Temporary gated{rows_of(ctx.view(heads_out)), nullptr};
  if (gates) {
    const View attended = gated;
    const Temporary dgates = ctx.temporary(q.dtype, attended.shape);
    gated = ctx.temporary(q.dtype, attended.shape);
    compute::map(ctx, "x, y, d => s = sigmoid(x); s * y, d * s, d * y * s * sigmoid(-x)",
                 {ctx.view(*gates_out), attended, rows_of(dattended)}, {gated, rows_of(dattended), dgates});
    const LinearLayer gate{ctx, matrix_of(ctx.view(*gate_weight)), gate_bias.get_ptr()};
    gate.parameters_grad(tokens, dgates, gradient(dgate_weight, *gate_weight, matrix_of), dgate_bias);
    gate.input_grad(dgates, to_query.matrix(), true);
  }
  last.parameters_grad(gated, dy, gradient(dweight, weight, std::mem_fn(&View::matrix)), dbias);

  const View weights = ctx.view(flash ? *kept_sums : *kept_scores);
  const Temporary dweights = ctx.temporary(math_type(q.dtype), weights.shape);
  const Temporary dscores = ctx.temporary(q.dtype, weights.shape);
  compute::matmul(ctx, by_head(dattended), by_head(v).swapped(3, 4), dweights);
  compute::softmax_grad(ctx, weights, dweights, 4, dscores);
  if (shared_bias && dshared_bias != nullptr)
    compute::sum_to(ctx, dscores, *ctx.output_like(dshared_bias, *shared_bias));
  const std::array dqkv{ctx.temporary(q.dtype, q.shape), ctx.temporary(q.dtype, k.shape),
                        ctx.temporary(q.dtype, v.shape)};
  compute::matmul(ctx, dscores, by_head(k), by_head(dqkv[0]), {.alpha = projections.scale()});
  compute::matmul(ctx, dscores.swapped(3, 4), by_head(q), by_head(dqkv[1]), {.alpha = projections.scale()});
  compute::matmul(ctx, weights.swapped(3, 4), by_head(dattended), by_head(dqkv[2]));
  for (int i = 0; i < 3; ++i) {
    const Output dprojection =
        gradient(merged ? dfor_all : std::array{dfor_q, dfor_k, dfor_v}.at(i), *projections.weights.at(i),
                 [&](const View& all) { return projection(all, merged, i); });
    projections.linear(i).parameters_grad(ctx.view(projections.input(i)).matrix(), rows_of(dqkv.at(i)), dprojection,
                                          nullptr);
    projections.linear(i).input_grad(rows_of(dqkv.at(i)), (i == 0 ? to_query : to_key).matrix(), true);
  }
  if (dquery != nullptr) compute::cast(ctx, to_query, *ctx.output_like(dquery, query));
  if (dkey != nullptr && key) compute::cast(ctx, has_keys ? to_key : zeros_like(*key), *ctx.output_like(dkey, *key));
}

const KernelGroup kFusedGateAttentionKernels([](Registry& registry) {
  registry.add<"fused_gate_attention", fused_gate_attention>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_gate_attention_grad", fused_gate_attention_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
