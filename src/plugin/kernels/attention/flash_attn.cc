// Attention over whole sequences, as FlashAttention 2 is called.

#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/attention/attention_call.h"

namespace paddle_opencl::plugin {
namespace {

// The adapters also send graphs here whose sizes were open, so it broadcasts. A mask without axes puts
// the causal diagonal at the first key, for want of an attribute.
Attention flash_form(const Layout& layout, In q, In k, In v, bool causal, float dropout, Maybe mask) {
  Attention form = layout.form(q, k, v, causal, dropout, mask);
  broadcast(form);
  if (causal && form.mask && form.mask->rank() == 0) {
    form.mask.reset();
    align_to_start(layout.ctx, form);
  }
  return form;
}

void flash_attn(const Context& ctx, In q, In k, In v, Maybe fixed_state, Maybe mask, float dropout, bool causal,
                bool with_weights, bool is_test, Text generator, Out out, Out weights, Out log_sums, Out random_state) {
  const Layout layout{ctx};
  const Attention form = flash_form(layout, q, k, v, causal, is_test ? 0 : dropout, mask);
  forward(layout, form, form.q.swapped(1, 2).shape, {out, log_sums, random_state, with_weights ? weights : nullptr},
          {fixed_state.get_ptr(), generator});
}

void flash_attn_grad(const Context& ctx, In q, In k, In v, In out, In log_sums, In random_state, Maybe mask, In dout,
                     float dropout, bool causal, Out dq, Out dk, Out dv) {
  const Layout layout{ctx};
  const Attention form = flash_form(layout, q, k, v, causal, dropout, mask);
  const QkvGradients gradients(layout, {&q, &k, &v}, {dq, dk, dv});
  const std::array inputs{&form.q, &form.k, &form.v};
  std::array<Temporary, 3> whole;
  for (size_t i = 0; i < whole.size(); ++i) {
    const View& given = gradients.views.at(i);
    const Dims shape = inputs.at(i)->swapped(1, 2).shape;
    whole.at(i) = shape == given.shape ? Temporary{given, nullptr} : ctx.temporary(given.dtype, shape);
  }
  backward(layout, form, {out, log_sums, dout, &random_state}, {whole[0], whole[1], whole[2]});
  for (size_t i = 0; i < whole.size(); ++i) {
    if (whole.at(i).shape != gradients.views.at(i).shape) compute::sum_to(ctx, whole.at(i), gradients.views.at(i));
  }
}

Attention packed_form(const Context& ctx, Attention form, const Packing& queries, const Packing& keys, float scale) {
  form.scale = scale;
  pack(ctx, form, queries, keys);
  return form;
}

void flash_attn_unpadded(const Context& ctx, In q, In k, In v, In query_ends, In key_ends, Maybe fixed_state,
                         Maybe mask, const Scalar& most_queries, const Scalar& most_keys, float scale, float dropout,
                         bool causal, bool with_weights, bool is_test, Text generator, Out out, Out weights,
                         Out log_sums, Out random_state) {
  const Layout layout = Layout::of_packed(ctx, query_ends);
  forward(layout,
          packed_form(ctx, layout.form(q, k, v, causal, is_test ? 0 : dropout, mask), {query_ends, most_queries},
                      {key_ends, most_keys}, scale),
          shape_of(q), {out, log_sums, random_state, with_weights ? weights : nullptr},
          {fixed_state.get_ptr(), generator});
}

void flash_attn_unpadded_grad(const Context& ctx, In q, In k, In v, In query_ends, In key_ends, In out, In log_sums,
                              In random_state, Maybe mask, In dout, const Scalar& most_queries, const Scalar& most_keys,
                              float scale, float dropout, bool causal, Out dq, Out dk, Out dv) {
  const Layout layout = Layout::of_packed(ctx, query_ends);
  backward(layout,
           packed_form(ctx, layout.form(q, k, v, causal, dropout, mask), {query_ends, most_queries},
                       {key_ends, most_keys}, scale),
           {out, log_sums, dout, &random_state}, QkvGradients(layout, {&q, &k, &v}, {dq, dk, dv}).views);
}

// One tensor [..., the size of a group + 2, heads of k, features] has all heads of q, then k, then v.
std::array<View, 3> parts_of(const View& qkv) {
  const int axis = qkv.rank() - 3;
  require(axis > 0 && qkv.shape[axis] > 2, "qkv must be [..., 3 or more, heads, size], but is {}", qkv.shape);
  const int64_t group = qkv.shape[axis] - 2;
  View q = qkv.at(axis, 0);
  q.shape[axis] *= group;
  return {q, qkv.at(axis, group), qkv.at(axis, group + 1)};
}

void flash_attn_qkvpacked(const Context& ctx, In qkv, Maybe fixed_state, Maybe mask, float dropout, bool causal,
                          bool with_weights, bool is_test, Text generator, Out out, Out weights, Out log_sums,
                          Out random_state) {
  const Layout layout{ctx};
  const auto [q, k, v] = parts_of(ctx.view(qkv));
  forward(layout, layout.form(q, k, v, causal, is_test ? 0 : dropout, mask), q.shape,
          {out, log_sums, random_state, with_weights ? weights : nullptr}, {fixed_state.get_ptr(), generator});
}

void flash_attn_qkvpacked_grad(const Context& ctx, In qkv, In out, In log_sums, In random_state, Maybe mask, In dout,
                               float dropout, bool causal, Out dqkv) {
  const Layout layout{ctx};
  const auto [q, k, v] = parts_of(ctx.view(qkv));
  backward(layout, layout.form(q, k, v, causal, dropout, mask), {out, log_sums, dout, &random_state},
           parts_of(layout.output(dqkv, qkv.dtype(), shape_of(qkv))));
}

void flash_attn_varlen_qkvpacked(const Context& ctx, In qkv, In query_ends, In key_ends, Maybe fixed_state, Maybe mask,
                                 const Scalar& most_queries, const Scalar& most_keys, float scale, float dropout,
                                 bool causal, bool with_weights, bool is_test, Text generator, bool padded, Out out,
                                 Out weights, Out log_sums, Out random_state) {
  const Layout layout = Layout::of_packed(ctx, query_ends);
  const auto [q, k, v] = parts_of(ctx.view(qkv));
  forward(layout,
          packed_form(ctx, layout.form(q, k, v, causal, is_test ? 0 : dropout, mask),
                      {query_ends, most_queries, nullptr, padded}, {key_ends, most_keys, nullptr, padded}, scale),
          q.shape, {out, log_sums, random_state, with_weights ? weights : nullptr}, {fixed_state.get_ptr(), generator});
}

void flash_attn_varlen_qkvpacked_grad(const Context& ctx, In qkv, In query_ends, In key_ends, In out, In log_sums,
                                      In random_state, Maybe mask, In dout, const Scalar& most_queries,
                                      const Scalar& most_keys, float scale, float dropout, bool causal, bool padded,
                                      Out dqkv) {
  const Layout layout = Layout::of_packed(ctx, query_ends);
  const auto [q, k, v] = parts_of(ctx.view(qkv));
  backward(layout,
           packed_form(ctx, layout.form(q, k, v, causal, dropout, mask), {query_ends, most_queries, nullptr, padded},
                       {key_ends, most_keys, nullptr, padded}, scale),
           {out, log_sums, dout, &random_state}, parts_of(layout.output(dqkv, qkv.dtype(), shape_of(qkv))));
}

void calc_reduced_attn_scores(const Context& ctx, In q, In k, In log_sums, Out out) {
  const Attention form = Layout{ctx}.form(q, k, k, false);
  const Dims& all = form.q.shape;
  const View sums = ctx.view(log_sums);
  require(sums.rank() == 3 && sums.shape[2] >= all[2], "softmax_lse {} does not fit query {}", sums.shape, shape_of(q));
  compute::total_weights(ctx, form, sums.sliced(2, 0, all[2]),
                         ctx.output(out, wide_type(q.dtype()), {all[0], all[1], 1, form.most_keys}).at(2, 0));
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
  const Temporary all_keys = compute::mapped(ctx, "keys, queries, prefix => where(queries == 0, 0, keys + prefix)",
                                             {ctx.view(keys).flat(), ctx.view(queries).flat(), prefix}, DType::kInt64);
  form.spans = compute::make_spans(ctx, form, {0, ctx.view(queries).flat(), 0, all_keys, prefix});
  const View to = ctx.output(out, q.dtype());
  compute::zero(ctx, to);
  compute::attend(ctx, form, to, ctx.temporary(math_type(to.dtype), {batch, to.shape[1], to.shape[2]}));
}

const KernelGroup kFlashAttnKernels([](Registry& registry) {
  registry.add<"flash_attn", flash_attn>(kFloats, {.host_inputs = {3}, .mixed_dtypes = true});
  registry.add<"flash_attn_unpadded", flash_attn_unpadded>(kFloats, {.host_inputs = {5}, .mixed_dtypes = true});
  registry.add<"flash_attn_qkvpacked", flash_attn_qkvpacked>(kFloats, {.host_inputs = {1}, .mixed_dtypes = true});
  registry.add<"flash_attn_varlen_qkvpacked", flash_attn_varlen_qkvpacked>(kFloats,
                                                                           {.host_inputs = {3}, .mixed_dtypes = true});
  registry.add<"flash_attn_grad", flash_attn_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_unpadded_grad", flash_attn_unpadded_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_qkvpacked_grad", flash_attn_qkvpacked_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_varlen_qkvpacked_grad", flash_attn_varlen_qkvpacked_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"calc_reduced_attn_scores", calc_reduced_attn_scores>(kFloats, {.mixed_dtypes = true});
  registry.add<"variable_length_memory_efficient_attention", variable_length_attention>(kFloats,
                                                                                        {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
