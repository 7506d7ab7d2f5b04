// Attention that hides runs of queries from each key: FlashMask, and the windows of FlashAttention 3.

#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/attention/attention_call.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int kBlockMaskShift = 7;

// `rows` is [batch, heads, keys, 1, 2 or 4]. What its numbers leave open runs to the first or the last query.
Attention with_row_indices(const Context& ctx, Attention form, In rows) {
  const View all = ctx.view(rows);
  const int64_t count = all.rank() == 4 ? all.shape[3] : 0;
  require(count == 2 || count == (form.causal ? 1 : 4),
          "startend_row_indices must be [batch, heads, keys, {}], but is {}", form.causal ? "1 or 2" : "2 or 4",
          all.shape);
  compute::Intervals hidden{all.at(3, 0), form.most_queries, 0, 0};
  if (count == 4 || (count == 2 && form.causal)) hidden.first_end = all.at(3, 1);
  if (count == 4) hidden.second_start = all.at(3, 2);
  if (!form.causal) hidden.second_end = all.at(3, count - 1);
  form.intervals = compute::make_intervals(ctx, form, hidden);
  return form;
}

void flashmask_attention(const Context& ctx, In q, In k, In v, In rows, Maybe fixed_state, float dropout, bool causal,
                         bool with_weights, bool is_test, Text generator, Out out, Out weights, Out log_sums,
                         Out random_state) {
  const Layout layout{ctx};
  forward(layout, with_row_indices(ctx, layout.form(q, k, v, causal, is_test ? 0 : dropout), rows), shape_of(q),
          {out, log_sums, random_state, with_weights ? weights : nullptr}, {fixed_state.get_ptr(), generator});
  // Python returns the state, in which CUDA leaves two zeros when nothing is to be dropped.
  if (dropout == 0) compute::zero(ctx, ctx.output(random_state, DataType::INT64, {2}));
}

void flashmask_attention_grad(const Context& ctx, In q, In k, In v, In rows, In out, In log_sums, In random_state,
                              In dout, float dropout, bool causal, Out dq, Out dk, Out dv) {
  const Layout layout{ctx};
  backward(layout, with_row_indices(ctx, layout.form(q, k, v, causal, dropout), rows),
           {out, log_sums, dout, &random_state}, QkvGradients(layout, {&q, &k, &v}, {dq, dk, dv}).views);
}

// `blocks` has a 0 for each square of 128 scores a side that is hidden. The form needs the result to last.
Temporary add_blocks(const Context& ctx, Attention& form, Maybe blocks, float scale) {
  form.scale = scale;
  if (!blocks) return {};
  const View given = ctx.view(*blocks).with_rank(4);
  const int64_t heads = given.shape[1] == 1 ? 1 : form.q.shape[1];
  require(given.shape[1] > 0 && heads % given.shape[1] == 0, "block_mask {} does not fit {} heads", given.shape, heads);
  Temporary mask = ctx.temporary(DType::kFloat32, {given.shape[0], heads, given.shape[2], given.shape[3]});
  compute::map(ctx, "x => where(x != 0, 0, -INFINITY)", {given.unsqueezed(2)}, {mask.split(1, given.shape[1])},
               mask.dtype);
  form.mask = mask;
  form.mask_shift = kBlockMaskShift;
  return mask;
}

// For a query that sees no key, version 3 gives the true logarithm, where version 2 and the engine give +inf.
void forward_v3(const Layout& layout, const Attention& form, In q, Out out, Out log_sums) {
  forward(layout, form, shape_of(q), {out, log_sums});
  const View sums = layout.ctx.view(*log_sums);
  compute::map(layout.ctx, "x => where(x == INFINITY, -INFINITY, x)", {sums}, {sums});
}

void flashmask_attention_v2(const Context& ctx, In q, In k, In v, In rows, Maybe blocks, float scale, bool causal,
                            Out out, Out log_sums) {
  const Layout layout{ctx};
  Attention form = with_row_indices(ctx, layout.form(q, k, v, causal), rows);
  const Temporary mask = add_blocks(ctx, form, blocks, scale);
  forward_v3(layout, form, q, out, log_sums);
}

void flashmask_attention_v2_grad(const Context& ctx, In q, In k, In v, In out, In log_sums, In rows, Maybe blocks,
                                 In dout, float scale, bool causal, Out dq, Out dk, Out dv) {
  const Layout layout{ctx};
  Attention form = with_row_indices(ctx, layout.form(q, k, v, causal), rows);
  const Temporary mask = add_blocks(ctx, form, blocks, scale);
  backward(layout, form, {out, log_sums, dout}, QkvGradients(layout, {&q, &k, &v}, {dq, dk, dv}).views);
}

// The attributes of FlashAttention 3 that change its results.
struct Version3 {
  float scale;
  int before, after;
  float softcap;

  Attention applied(const Context& ctx, Attention form) const {
    if (softcap > 0) fail(ErrorKind::kUnsupported, "softcap is not supported");
    form.scale = scale;
    if (before >= 0 || (after >= 0 && !form.causal)) form.intervals = compute::make_window(ctx, form, before, after);
    return form;
  }
};

void refuse_extras(Maybe qv, Maybe q_scale, Maybe k_scale, Maybe v_scale) {
  if (qv || q_scale || k_scale || v_scale)
    fail(ErrorKind::kUnsupported, "qv, q_descale, k_descale and v_descale are not supported");
}

void flash_attn_v3(const Context& ctx, In q, In k, In v, Maybe qv, Maybe q_scale, Maybe k_scale, Maybe v_scale,
                   float scale, bool causal, int before, int after, float softcap, int /*splits*/,
                   bool /*sets_packing*/, bool /*packs*/, int /*margin*/, Out out, Out log_sums) {
  refuse_extras(qv, q_scale, k_scale, v_scale);
  const Layout layout{ctx};
  forward_v3(layout, Version3{scale, before, after, softcap}.applied(ctx, layout.form(q, k, v, causal)), q, out,
             log_sums);
}

void flash_attn_v3_grad(const Context& ctx, In q, In k, In v, In out, In log_sums, In dout, float scale, bool causal,
                        int before, int after, float softcap, int /*margin*/, Out dq, Out dk, Out dv) {
  const Layout layout{ctx};
  backward(layout, Version3{scale, before, after, softcap}.applied(ctx, layout.form(q, k, v, causal)),
           {out, log_sums, dout}, QkvGradients(layout, {&q, &k, &v}, {dq, dk, dv}).views);
}

void flash_attn_v3_varlen(const Context& ctx, In q, In k, In v, In query_ends, In key_ends, Maybe used_queries,
                          Maybe used_keys, Maybe qv, Maybe q_scale, Maybe k_scale, Maybe v_scale,
                          const Scalar& most_queries, const Scalar& most_keys, float scale, bool causal, int before,
                          int after, float softcap, int /*splits*/, bool /*sets_packing*/, bool /*packs*/,
                          int /*margin*/, Out out, Out log_sums) {
  refuse_extras(qv, q_scale, k_scale, v_scale);
  const Layout layout = Layout::of_packed(ctx, query_ends);
  Attention form = layout.form(q, k, v, causal);
  pack(ctx, form, {query_ends, most_queries, used_queries.get_ptr()}, {key_ends, most_keys, used_keys.get_ptr()});
  forward_v3(layout, Version3{scale, before, after, softcap}.applied(ctx, form), q, out, log_sums);
}

void flash_attn_v3_varlen_grad(const Context& ctx, In q, In k, In v, In out, In log_sums, In query_ends, In key_ends,
                               Maybe used_queries, Maybe used_keys, In dout, float scale, const Scalar& most_queries,
                               const Scalar& most_keys, bool causal, int before, int after, float softcap,
                               int /*margin*/, Out dq, Out dk, Out dv) {
  const Layout layout = Layout::of_packed(ctx, query_ends);
  Attention form = layout.form(q, k, v, causal);
  pack(ctx, form, {query_ends, most_queries, used_queries.get_ptr()}, {key_ends, most_keys, used_keys.get_ptr()});
  backward(layout, Version3{scale, before, after, softcap}.applied(ctx, form), {out, log_sums, dout},
           QkvGradients(layout, {&q, &k, &v}, {dq, dk, dv}).views);
}

const KernelGroup kFlashmaskKernels([](Registry& registry) {
  registry.add<"flashmask_attention", flashmask_attention>(kFloats, {.host_inputs = {4}, .mixed_dtypes = true});
  registry.add<"flashmask_attention_grad", flashmask_attention_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"flashmask_attention_v2", flashmask_attention_v2>(kFloats, {.mixed_dtypes = true});
  registry.add<"flashmask_attention_v2_grad", flashmask_attention_v2_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_v3", flash_attn_v3>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_v3_grad", flash_attn_v3_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_v3_varlen", flash_attn_v3_varlen>(kFloats, {.mixed_dtypes = true});
  registry.add<"flash_attn_v3_varlen_grad", flash_attn_v3_varlen_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
