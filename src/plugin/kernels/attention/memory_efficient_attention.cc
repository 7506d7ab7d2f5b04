// Attention with a bias that can be learned, as xFormers and cuDNN are called. In both, the first query of a causal
// mask sees only the first key.

#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/attention/attention_call.h"

namespace paddle_opencl::plugin {
namespace {

Output bias_gradient(const Context& ctx, Maybe bias, Out dbias) {
  return bias ? ctx.output_like(dbias, *bias) : std::nullopt;
}

struct Efficient {
  Maybe query_ends, key_ends;
  const Scalar &most_queries, &most_keys;
  float scale;
  const DenseTensor *diagonals = nullptr, *used_keys = nullptr;

  Layout layout(const Context& ctx) const {
    require(query_ends.is_initialized() == key_ends.is_initialized(), "cu_seqlens_q and cu_seqlens_k come together");
    require(query_ends.is_initialized() || (diagonals == nullptr && used_keys == nullptr),
            "causal_diagonal and seqlen_k need cu_seqlens_q");
    return query_ends ? Layout::of_packed(ctx, *query_ends) : Layout{ctx};
  }

  Attention applied(const Context& ctx, Attention form) const {
    if (scale >= 0) form.scale = scale;
    if (query_ends) {
      pack(ctx, form, {*query_ends, most_queries}, {*key_ends, most_keys, used_keys},
           diagonals != nullptr ? Operand(ctx.view(*diagonals).flat()) : Operand(0));
    } else {
      align_to_start(ctx, form);
    }
    return form;
  }
};

void memory_efficient_attention(const Context& ctx, In q, In k, In v, Maybe bias, Maybe query_ends, Maybe key_ends,
                                Maybe diagonals, Maybe used_keys, const Scalar& most_queries, const Scalar& most_keys,
                                bool causal, double dropout, float scale, bool is_test, Out out, Out log_sums,
                                Out random_state) {
  const Efficient call{query_ends, key_ends, most_queries, most_keys, scale, diagonals.get_ptr(), used_keys.get_ptr()};
  const Layout layout = call.layout(ctx);
  forward(layout, call.applied(ctx, layout.form(q, k, v, causal, is_test ? 0 : dropout, bias)), shape_of(q),
          {out, log_sums, random_state});
  // The gradient is not given these two, and learns of them by this size.
  if (diagonals || used_keys) compute::zero(ctx, ctx.output(random_state, DataType::INT64, {1}));
}

void memory_efficient_attention_grad(const Context& ctx, In q, In k, In v, Maybe bias, Maybe query_ends, Maybe key_ends,
                                     In out, In log_sums, In random_state, In dout, const Scalar& most_queries,
                                     const Scalar& most_keys, bool causal, double dropout, float scale, Out dq, Out dk,
                                     Out dv, Out dbias) {
  if (random_state.numel() == 1 || (query_ends && bias && dbias != nullptr)) {
    fail(ErrorKind::kUnsupported,
         "there is no gradient with causal_diagonal or seqlen_k, nor for the bias of packed sequences");
  }
  const Efficient call{query_ends, key_ends, most_queries, most_keys, scale};
  const Layout layout = call.layout(ctx);
  backward(layout, call.applied(ctx, layout.form(q, k, v, causal, dropout, bias)), {out, log_sums, dout, &random_state},
           QkvGradients(layout, {&q, &k, &v}, {dq, dk, dv}).views, bias_gradient(ctx, bias, dbias));
}

// Sequences are padded to one length, and their ends tell only how long they are.
class Cudnn {
 public:
  Cudnn(const Context& ctx, Attention plain, Maybe bias, Maybe query_ends, Maybe key_ends, float scale, Text mask_type,
        Text bias_type)
      : form(std::move(plain)),
        scales_bias(bias.is_initialized() && bias_type == "pre_scale_bias"),
        padded(mask_type.starts_with("padd")) {
    form.scale = scale;
    form.causal = mask_type.ends_with("causal");
    require(padded || form.causal || mask_type == "none", "there is no mask_type '{}'", mask_type);
    require(bias_type == "none" || bias_type == "pre_scale_bias" || bias_type == "post_scale_bias",
            "there is no bias_type '{}'", bias_type);
    if (bias && bias_type != "none") form.mask = ctx.view(*bias);
    if (scales_bias) {
      scaled_ = ctx.temporary(math_type(form.q.dtype), shape_of(*bias));
      compute::map(ctx, "x, y => x * y", {form.mask, scale}, {scaled_});
      form.mask = scaled_;
    }
    if (padded) {
      leave_out_padding(ctx, query_ends, key_ends);
    } else {
      align_to_start(ctx, form);
    }
  }

  Attention form;
  bool scales_bias, padded;

 private:
  void leave_out_padding(const Context& ctx, Maybe query_ends, Maybe key_ends) {
    const int64_t batch = form.q.shape[0];
    require(query_ends.is_initialized() && key_ends.is_initialized() && query_ends->numel() == batch + 1 &&
                key_ends->numel() == batch + 1,
            "a padding mask needs cu_seqlen_q and cu_seqlen_k of {} entries", batch + 1);
    const View q = ctx.view(*query_ends).flat();
    const View k = ctx.view(*key_ends).flat();
    const Temporary sizes = ctx.temporary(DType::kInt64, {2, batch});
    compute::map(ctx, "q, q_end, k, k_end => q_end - q, k_end - k",
                 {q.sliced(0, 0, batch), q.sliced(0, 1, batch), k.sliced(0, 0, batch), k.sliced(0, 1, batch)},
                 {sizes.at(0, 0), sizes.at(0, 1)}, DType::kInt64);
    form.spans = compute::make_spans(ctx, form, {0, sizes.at(0, 0), 0, sizes.at(0, 1), 0});
  }

  Temporary scaled_;
};

void fused_dot_product_attention(const Context& ctx, In q, In k, In v, Maybe bias, Maybe query_ends, Maybe key_ends,
                                 float scale, float dropout, bool is_training, Text mask_type, Text bias_type, Out out,
                                 Out log_sums, Out random_state) {
  const Cudnn call(ctx, Layout{ctx}.form(q, k, v, false, is_training ? dropout : 0), bias, query_ends, key_ends, scale,
                   mask_type, bias_type);
  forward({.ctx = ctx, .padded = call.padded}, call.form, shape_of(q), {out, log_sums, random_state});
}

void fused_dot_product_attention_grad(const Context& ctx, In q, In k, In v, Maybe bias, Maybe query_ends,
                                      Maybe key_ends, In out, In log_sums, In random_state, In dout, float scale,
                                      float dropout, Text mask_type, Text bias_type, Out dq, Out dk, Out dv,
                                      Out dbias) {
  const Cudnn call(ctx, Layout{ctx}.form(q, k, v, false, dropout), bias, query_ends, key_ends, scale, mask_type,
                   bias_type);
  const Layout layout{.ctx = ctx, .padded = call.padded};
  const Output dmask = bias_gradient(ctx, bias, dbias);
  backward(layout, call.form, {out, log_sums, dout, &random_state},
           QkvGradients(layout, {&q, &k, &v}, {dq, dk, dv}).views, call.form.mask ? dmask : std::nullopt);
  if (dmask && !call.form.mask) compute::zero(ctx, *dmask);
  if (call.scales_bias && dmask) compute::map(ctx, "x, y => x * y", {dmask, scale}, {dmask});
}

const KernelGroup kMemoryEfficientAttentionKernels([](Registry& registry) {
  registry.add<"memory_efficient_attention", memory_efficient_attention>(kFloats, {.mixed_dtypes = true});
  registry.add<"memory_efficient_attention_grad", memory_efficient_attention_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_dot_product_attention", fused_dot_product_attention>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_dot_product_attention_grad", fused_dot_product_attention_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
