// Attention over whole sequences.

#include "compute/attention/attention.h"

#include <cmath>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/kernels/generator.h"
#include "plugin/kernels/group.h"
#include "plugin/scalars.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Attention;

// How Paddle's tensors become [batch, heads, positions, features].
struct Layout {
  const Context& ctx;
  int64_t packed = -1;  // how many sequences lie end to end in one tensor without a batch axis

  View operator()(const View& view) const {
    const int rank = packed < 0 ? 4 : 3;
    require(view.rank() == rank, "needs tensors of {} axes, but got shape {}", rank, view.shape);
    return shared(view.with_rank(4).swapped(1, 2));
  }

  View shared(View view) const {
    if (packed < 0) return view;
    view.shape[0] = packed;
    view.strides[0] = 0;
    return view;
  }

  // Tokens that belong to no sequence get zeros.
  View output(Out out, In model, const Dims& shape) const {
    const View result = ctx.output(out, model.dtype(), shape);
    if (packed >= 0) compute::zero(ctx, result);
    return (*this)(result);
  }
};

Attention form_of(const Layout& layout, In q, In k, In v, Maybe mask, float dropout, bool causal) {
  const Context& ctx = layout.ctx;
  const View queries = layout(ctx.view(q));
  return {.q = queries,
          .k = layout(ctx.view(k)),
          .v = layout(ctx.view(v)),
          .scale = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(queries.shape[3], 1))),
          .causal = causal,
          .mask = mask ? Output(ctx.view(*mask)) : std::nullopt,
          .dropout = dropout};
}

// Narrows the form to sequences that start and end at these positions. It needs the result to last.
Temporary pack(const Context& ctx, Attention& form, In query_ends, In key_ends, const Scalar& most_queries,
               const Scalar& most_keys, float scale) {
  const int64_t batch = form.q.shape[0];
  require(key_ends.numel() == batch + 1, "cu_seqlens_q has {} entries, but cu_seqlens_k has {}", batch + 1,
          key_ends.numel());
  form.scale = scale;
  form.most_queries = most_queries.to<int64_t>();
  form.most_keys = most_keys.to<int64_t>();
  const View q = ctx.view(query_ends).flat();
  const View k = ctx.view(key_ends).flat();
  const Temporary sizes = ctx.temporary(DType::kInt64, {3, batch});
  compute::map(ctx, "q, q_end, k, k_end => q_end - q, k_end - k, k_end - k - (q_end - q)",
               {q.sliced(0, 0, batch), q.sliced(0, 1, batch), k.sliced(0, 0, batch), k.sliced(0, 1, batch)},
               {sizes.at(0, 0), sizes.at(0, 1), sizes.at(0, 2)}, DType::kInt64);
  Temporary spans = compute::make_spans(
      ctx, form, {q.sliced(0, 0, batch), sizes.at(0, 0), k.sliced(0, 0, batch), sizes.at(0, 1), sizes.at(0, 2)});
  form.spans = spans;
  return spans;
}

struct ForwardOutputs {
  Out out, weights, log_sums, random_state;
};

void forward(const Layout& layout, Attention form, In q, Maybe fixed_state, Text generator, const ForwardOutputs& to) {
  const Context& ctx = layout.ctx;
  if (form.dropout == 0) {  // which tells the gradient, as that is not told of is_test
    ctx.output(to.random_state, DataType::INT64, {0});
  } else if (fixed_state) {
    require(fixed_state->dtype() == DataType::INT64 && fixed_state->numel() == 2,
            "fixed_seed_offset must be two int64");
    form.random_state = ctx.output_from(to.random_state, *fixed_state);
  } else {
    const auto state = generator.empty() ? next_state(ctx) : next_state(*phi::GetRandomSeedGenerator(generator));
    form.random_state = ctx.output(to.random_state, DataType::INT64, {2});
    compute::store_state(ctx, state, form.random_state);
  }
  Dims shape = shape_of(q);
  shape.back() = form.v.shape[3];
  const Dims& all = form.q.shape;
  const View log_sums =
      layout.shared(ctx.output(to.log_sums, wide_type(q.dtype()), {layout.packed < 0 ? all[0] : 1, all[1], all[2]}));
  compute::attend(ctx, form, layout.output(to.out, q, shape), log_sums);
  if (to.weights == nullptr) return;
  compute::attention_weights(ctx, form, log_sums,
                             ctx.output(to.weights, q.dtype(), {all[0], all[1], form.most_queries, form.most_keys}));
}

void backward(const Layout& layout, Attention form, const std::array<const DenseTensor*, 3>& inputs, In out,
              In log_sums, In random_state, In dout, const std::array<Out, 3>& gradients) {
  const Context& ctx = layout.ctx;
  if (random_state.numel() != 2) form.dropout = 0;
  if (form.dropout > 0) form.random_state = ctx.view(random_state);
  std::array<DenseTensor, 3> unwanted;
  std::array<View, 3> to;
  for (size_t i = 0; i < to.size(); ++i) {
    to.at(i) = layout.output(gradients.at(i) != nullptr ? gradients.at(i) : &unwanted.at(i), *inputs.at(i),
                             shape_of(*inputs.at(i)));
  }
  compute::attend_grad(ctx, form, layout(ctx.view(out)),
                       layout.shared(ctx.view(log_sums).sliced(2, 0, form.q.shape[2])),
                       {.dout = layout(ctx.view(dout)), .dq = to[0], .dk = to[1], .dv = to[2]});
}

void flash_attn(const Context& ctx, In q, In k, In v, Maybe fixed_state, Maybe mask, float dropout, bool causal,
                bool with_weights, bool is_test, Text generator, Out out, Out weights, Out log_sums, Out random_state) {
  const Layout layout{ctx};
  forward(layout, form_of(layout, q, k, v, mask, is_test ? 0 : dropout, causal), q, fixed_state, generator,
          {out, with_weights ? weights : nullptr, log_sums, random_state});
}

void flash_attn_grad(const Context& ctx, In q, In k, In v, In out, In log_sums, In random_state, Maybe mask, In dout,
                     float dropout, bool causal, Out dq, Out dk, Out dv) {
  const Layout layout{ctx};
  backward(layout, form_of(layout, q, k, v, mask, dropout, causal), {&q, &k, &v}, out, log_sums, random_state, dout,
           {dq, dk, dv});
}

Layout packed_layout(const Context& ctx, In query_ends) {
  require(query_ends.numel() > 0, "cu_seqlens_q is empty");
  return {ctx, query_ends.numel() - 1};
}

void flash_attn_unpadded(const Context& ctx, In q, In k, In v, In query_ends, In key_ends, Maybe fixed_state,
                         Maybe mask, const Scalar& most_queries, const Scalar& most_keys, float scale, float dropout,
                         bool causal, bool with_weights, bool is_test, Text generator, Out out, Out weights,
                         Out log_sums, Out random_state) {
  const Layout layout = packed_layout(ctx, query_ends);
  Attention form = form_of(layout, q, k, v, mask, is_test ? 0 : dropout, causal);
  const Temporary spans = pack(ctx, form, query_ends, key_ends, most_queries, most_keys, scale);
  forward(layout, form, q, fixed_state, generator, {out, with_weights ? weights : nullptr, log_sums, random_state});
}

void flash_attn_unpadded_grad(const Context& ctx, In q, In k, In v, In query_ends, In key_ends, In out, In log_sums,
                              In random_state, Maybe mask, In dout, const Scalar& most_queries, const Scalar& most_keys,
                              float scale, float dropout, bool causal, Out dq, Out dk, Out dv) {
  const Layout layout = packed_layout(ctx, query_ends);
  Attention form = form_of(layout, q, k, v, mask, dropout, causal);
  const Temporary spans = pack(ctx, form, query_ends, key_ends, most_queries, most_keys, scale);
  backward(layout, form, {&q, &k, &v}, out, log_sums, random_state, dout, {dq, dk, dv});
}

// Every sequence also sees the first `prefix` keys, which its length leaves out.
void variable_length_attention(const Context& ctx, In q, In k, In v, In queries, In keys, Maybe mask, float scale,
                               bool causal, int prefix, Out out) {
  Attention form{.q = ctx.view(q), .k = ctx.view(k), .v = ctx.view(v), .scale = scale, .causal = causal};
  const int64_t batch = form.q.shape[0];
  require(queries.numel() == batch && keys.numel() == batch, "seq_lens and kv_seq_lens need {} lengths each", batch);
  if (mask) {  // it may be larger or smaller than the tensors, as long as it covers the sequences
    const View given = ctx.view(*mask).with_rank(4);
    if (given.shape[2] > 1) form.most_queries = std::min(form.most_queries, given.shape[2]);
    form.most_keys = std::min(form.most_keys, given.shape[3]);
    form.mask = given.sliced(2, 0, std::min(given.shape[2], form.most_queries)).sliced(3, 0, form.most_keys);
  }
  const Temporary all_keys = ctx.temporary(DType::kInt64, {batch});
  compute::map(ctx, "keys, queries, prefix => where(queries == 0, 0, keys + prefix)",
               {ctx.view(keys).flat(), ctx.view(queries).flat(), prefix}, {all_keys});
  const Temporary spans = compute::make_spans(ctx, form, {0, ctx.view(queries).flat(), 0, all_keys, prefix});
  form.spans = spans;
  const View to = ctx.output(out, q.dtype());
  compute::zero(ctx, to);
  compute::attend(ctx, form, to, ctx.temporary(math_type(to.dtype), {batch, to.shape[1], to.shape[2]}));
}

void add_kernels(Registry& registry) {
  registry.add<"flash_attn", flash_attn>(kFloats, {.host_inputs = {3}, .mixed_dtypes = true});
  registry.add<"flash_attn_grad", flash_attn_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_unpadded", flash_attn_unpadded>(kFloats, {.host_inputs = {5}, .mixed_dtypes = true});
  registry.add<"flash_attn_unpadded_grad", flash_attn_unpadded_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"variable_length_memory_efficient_attention", variable_length_attention>(kFloats,
                                                                                        {.mixed_dtypes = true});
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
