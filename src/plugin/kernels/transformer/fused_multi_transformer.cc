// All layers of a transformer in one call, for inference: on prompts, or on one more token of each sequence.

#include <cmath>

#include "compute/attention/attention.h"
#include "compute/attention/cache.h"
#include "compute/attention/rope.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/gemm/matmul.h"
#include "compute/index/selection.h"
#include "compute/map/gated.h"
#include "compute/map/map.h"
#include "compute/normalization/norm.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

const DenseTensor* of_layer(MaybeIns all, size_t layer) { return all && layer < all->size() ? (*all)[layer] : nullptr; }

Operand row_or(const Context& ctx, const DenseTensor* row, double fallback) {
  return row != nullptr ? Operand(ctx.view(*row).flat()) : Operand(fallback);
}

// Tokens are the rows of matrices.
struct LinearLayer {
  const Context& ctx;
  View weight;  // [inputs, outputs]
  const DenseTensor* bias = nullptr;

  // Without the bias.
  Temporary unrounded(const View& x) const {
    Temporary sums = ctx.temporary(math_type(x.dtype), {x.shape[0], weight.shape[1]});
    compute::matmul(ctx, x, weight, sums);
    return sums;
  }

  void operator()(const View& x, const View& y) const {
    if (bias != nullptr) {
      compute::add(ctx, unrounded(x), ctx.view(*bias).flat(), y);
    } else {
      compute::matmul(ctx, x, weight, y);
    }
  }
};

struct RowNorm {
  const Context& ctx;
  const DenseTensor *scale, *bias;
  double epsilon;

  compute::Norm of(const View& x) const {
    return {.x = x,
            .axes = compute::only_axis(1),
            .scale = row_or(ctx, scale, 1),
            .bias = row_or(ctx, bias, 0),
            .epsilon = epsilon};
  }
};

// What every layer's attention has in common. Its tensors are [batch, length, heads, size].
class SelfAttention {
 public:
  struct Inputs {
    Maybe rotary, beams, time, lengths, mask;
    int rotary_blocks;
    bool halves;
  };

  SelfAttention(const Context& ctx, const Inputs& inputs, const Dims& qkv, int64_t key_heads)
      : ctx_(ctx), inputs_(inputs), batch_(qkv[0]), length_(qkv[1]), key_heads_(key_heads) {
    lengths_ = inputs.lengths ? Operand(ctx.view(*inputs.lengths).reshaped({batch_})) : Operand(length_);
    if (inputs.time) {
      require(length_ == 1, "with a time_step, x must have one token for each sequence, but has {}", length_);
      if (!inputs.lengths) lengths_ = read_scalars(ctx, *inputs.time).at(0).to<int64_t>();
      // A sequence of length 0 has ended.
      earlier_ = ctx.temporary(DType::kInt64, {batch_});
      compute::map(ctx, "n => where(n == 0, -1, n)", {lengths_}, {earlier_}, earlier_.dtype);
    }
    if (inputs.rotary_blocks > 0) find_rotary_table(qkv[3]);
  }

  // `cache` and `prefix` are [2, batch, heads, positions, size].
  void operator()(const View& unrounded, const Output& cache, const DenseTensor* prefix, const View& out) const {
    const int64_t heads = out.shape[2];
    if (inputs_.rotary_blocks > 0) {
      const View rotated = unrounded.sliced(2, 0, heads + key_heads_);
      compute::rotate(ctx_,
                      {rotary_table_.at(0, 0), rotary_table_.at(0, 1), inputs_.halves ? inputs_.rotary_blocks : 0,
                       rotary_table_.shape[4] * 2 == out.shape[3]},
                      rotated, rotated);
    }
    const Temporary qkv = compute::with_dtype(ctx_, unrounded, out.dtype);
    if (!inputs_.time || !cache || inputs_.lengths) compute::zero(ctx_, out);
    if (!inputs_.time) {
      on_prompts(qkv.swapped(1, 2), cache, prefix, out.swapped(1, 2));
      return;
    }
    require(cache.has_value(), "a time_step needs cache_kvs");
    compute::DecodingStep step{.cache = *cache, .lengths = earlier_};
    if (inputs_.mask) step.mask = ctx_.view(*inputs_.mask).with_rank(4);
    if (inputs_.beams) step.beams = ctx_.view(*inputs_.beams);
    compute::attend_step(ctx_, step, qkv.swapped(1, 2), out);
  }

  // The tokens past a prompt's length get zeros.
  void finish(const View& x, const View& out) const {
    compute::map(ctx_, "x, long i, long n => where(mask(i < n), x, 0)",
                 {x, Operand::index_along(x.shape, 1), inputs_.time ? Operand(1) : by_sequence(3)}, {out});
  }

 private:
  Operand by_sequence(int rank) const {
    Operand shaped = lengths_;
    while (shaped.is_tensor() && shaped.view.rank() < rank) shaped.view = shaped.view.unsqueezed(1);
    return shaped;
  }

  // A table for one token is that of its position; a longer one starts at position 0.
  void find_rotary_table(int64_t size) {
    const Dims given = inputs_.rotary ? shape_of(*inputs_.rotary) : Dims{};
    require(given.size() == 5 && given[0] == 2 && given[2] * given[3] >= length_ &&
                (given[4] == size || 2 * given[4] == size),
            "rotary_embs must be [2, batch, 1, {} or more, {}], but is {}", length_, size, given);
    const View table = ctx_.view(*inputs_.rotary)
                           .reshaped({2, given[1], given[2] * given[3], 1, given[4]})
                           .sliced(1, 0, std::min(given[1], batch_));
    rotary_table_ = {table.sliced(2, 0, length_), nullptr};
    if (!inputs_.time || table.shape[2] == 1) return;
    rotary_table_ = ctx_.temporary(table.dtype, {2, batch_, 1, 1, given[4]});
    compute::gather(ctx_,
                    compute::select_along(ctx_, table, 2, earlier_.reshaped({1, batch_, 1, 1, 1}),
                                          compute::Negative::kSelectsNothing),
                    rotary_table_);
  }

  // Without a mask it is causal.
  void on_prompts(const View& qkv, const Output& cache, const DenseTensor* prefix, const View& out) const {
    const int64_t heads = out.shape[1];
    const int64_t before = prefix != nullptr ? prefix->dims()[3] : 0;
    Temporary both{qkv.sliced(1, heads, 2 * key_heads_).split(1, 2).swapped(0, 1), nullptr};
    if (cache || prefix != nullptr) {
      const View fresh = both;
      require(!cache || cache->shape[3] >= before + length_, "cache_kvs has too little room for {} positions",
              before + length_);
      both = cache ? Temporary{cache->sliced(3, 0, before + length_), nullptr}
                   : ctx_.temporary(qkv.dtype, {2, batch_, key_heads_, before + length_, out.shape[3]});
      if (prefix != nullptr) compute::cast(ctx_, ctx_.view(*prefix), both.sliced(3, 0, before));
      const View rest = both.sliced(3, before, length_);
      compute::map(ctx_, "x, old, long i, long n => where(mask(i < n), x, old)",
                   {fresh, rest, Operand::index_along(fresh.shape, 3), by_sequence(4)}, {rest});
    }
    compute::Attention form{.q = qkv.sliced(1, 0, heads),
                            .k = both.at(0, 0),
                            .v = both.at(0, 1),
                            .scale = 1 / std::sqrt(static_cast<double>(out.shape[3])),
                            .causal = !inputs_.mask};
    if (inputs_.mask) {
      const View mask = ctx_.view(*inputs_.mask).with_rank(4);
      form.mask =
          mask.sliced(2, 0, std::min(mask.shape[2], length_)).sliced(3, 0, std::min(mask.shape[3], form.most_keys));
    }
    if (inputs_.lengths) {
      const Temporary keys = compute::mapped(ctx_, "x, y => x + y", {lengths_, before}, DType::kInt64, DType::kInt64);
      form.spans = compute::make_spans(ctx_, form, {0, lengths_, 0, keys, before});
    }
    compute::attend(ctx_, form, out, ctx_.temporary(math_type(out.dtype), {batch_, heads, length_}));
  }

  const Context& ctx_;
  Inputs inputs_;
  int64_t batch_, length_, key_heads_;
  Operand lengths_;
  Temporary earlier_;       // how much of the cache each sequence has used, with a time step
  Temporary rotary_table_;  // [cosines and sines, batch, length, 1, size or pairs]
};

// NOLINTNEXTLINE(*-value-param): Paddle's signature
void fused_multi_transformer(const Context& ctx, In x, Ins scales1, MaybeIns shifts1, Ins qkv_weights,
                             MaybeIns qkv_biases, MaybeIns caches, MaybeIns prefixes, Maybe rotary, Maybe beams,
                             Maybe time, Maybe lengths, Maybe mask, Ins weights, MaybeIns biases, Ins scales2,
                             MaybeIns shifts2, Ins wide_weights, MaybeIns wide_biases, Ins narrow_weights,
                             MaybeIns narrow_biases, bool norm_first, float epsilon, float alpha, float rate,
                             int rotary_blocks, bool is_test, Text /*mode*/, Text activation, bool transposed, int ring,
                             Text norm_type, bool halves, int shared_heads, Outs caches_out, Out out) {
  if (ring != -1) fail(ErrorKind::kUnsupported, "ring_id is not supported; fleet's parallel layers share a model out");
  if (!is_test && rate > 0)
    fail(ErrorKind::kUnsupported,
         "dropout_rate is not supported in training; fused_multi_head_attention and fused_feedforward have it");
  require(norm_type == "layernorm" || norm_type == "rmsnorm", "there is no norm_type '{}'", norm_type);
  const size_t layers = qkv_weights.size();
  require(x.dims().size() == 3 && layers > 0 &&
              std::ranges::all_of(std::array{&scales1, &weights, &scales2, &wide_weights, &narrow_weights},
                                  [&](const auto* each) { return each->size() == layers; }),
          "needs x of 3 axes, and as many of each weight as of qkv_weights");
  const View tokens = ctx.view(x);
  const int64_t width = tokens.shape[2];
  const Dims first = shape_of(*qkv_weights[0]);
  const int64_t size = first[first.size() - (transposed ? 2 : 1)];
  const int64_t all_heads = compute::product(first) / std::max<int64_t>(width * size, 1);
  const int64_t key_heads = shared_heads > 0 ? shared_heads : all_heads / 3;
  const Dims qkv_shape{tokens.shape[0], tokens.shape[1], all_heads, size};
  const SelfAttention attention(ctx, {rotary, beams, time, lengths, mask, rotary_blocks, halves}, qkv_shape, key_heads);

  // The sum of all layers is never rounded.
  const Temporary sum = ctx.temporary(math_type(tokens.dtype), tokens.matrix().shape);
  const Temporary entered = ctx.temporary(tokens.dtype, sum.shape);
  compute::cast(ctx, tokens.matrix(), sum);
  const auto sublayer = [&](const RowNorm& norm, const LinearLayer& last, const auto& inner) {
    const auto normalize = [&](const View& to) {
      if (norm_type == "rmsnorm") {
        compute::rms_norm(ctx, norm.of(sum), to, {});
      } else {
        compute::layer_norm(ctx, norm.of(sum), to, {}, {});
      }
    };
    if (norm_first) {
      normalize(entered);
    } else {
      compute::cast(ctx, sum, entered);
    }
    const Temporary hidden = ctx.temporary(tokens.dtype, {sum.shape[0], last.weight.shape[0]});
    inner(hidden);
    compute::map(ctx, "y, bias, x, alpha => y + bias + alpha * x",
                 {last.unrounded(hidden), row_or(ctx, last.bias, 0), sum, alpha}, {sum});
    if (!norm_first) normalize(sum);
  };
  for (size_t i = 0; i < layers; ++i) {
    sublayer({ctx, scales1[i], of_layer(shifts1, i), epsilon},
             {ctx, ctx.view(*weights[i]).matrix(), of_layer(biases, i)}, [&](const View& hidden) {
               const View weight = ctx.view(*qkv_weights[i]);
               const Temporary qkv = ctx.temporary(sum.dtype, {sum.shape[0], all_heads * size});
               LinearLayer{ctx, transposed ? weight.matrix().swapped(0, 1) : weight.reshaped({width, all_heads * size}),
                           of_layer(qkv_biases, i)}(entered, qkv);
               Output cache;
               if (const DenseTensor* given = of_layer(caches, i)) {
                 const Dims shape = shape_of(*given);
                 require(given->dtype() == x.dtype() && shape.size() == 5 && shape[0] == 2 &&
                             shape[1] >= qkv_shape[0] && shape[2] == key_heads && shape[4] == size,
                         "cache_kvs must be [2, {}, {}, positions, {}] in x's dtype, but one is {}", qkv_shape[0],
                         key_heads, size, shape);
                 cache = ctx.output_from(caches_out.at(i), *given).sliced(1, 0, qkv_shape[0]);
               }
               attention(qkv.reshaped(qkv_shape), cache, of_layer(prefixes, i),
                         hidden.reshaped({qkv_shape[0], qkv_shape[1], all_heads - 2 * key_heads, size}));
             });
    sublayer({ctx, scales2[i], of_layer(shifts2, i), epsilon},
             {ctx, ctx.view(*narrow_weights[i]), of_layer(narrow_biases, i)}, [&](const View& hidden) {
               compute::activate(ctx, activation, LinearLayer{ctx, ctx.view(*wide_weights[i])}.unrounded(entered), 1.0,
                                 row_or(ctx, of_layer(wide_biases, i), 0), hidden);
             });
  }
  attention.finish(sum.reshaped(tokens.shape), *ctx.output_like(out, x));
}

const KernelGroup kFusedMultiTransformerKernels([](Registry& registry) {
  registry.add<"fused_multi_transformer", fused_multi_transformer>(kFloats, {.host_inputs = {9}, .mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
