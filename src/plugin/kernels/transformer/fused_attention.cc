// The two halves of a transformer's layer, for training.

#include <cmath>

#include "compute/attention/attention.h"
#include "compute/copy/copy.h"
#include "compute/map/formulas.h"
#include "compute/map/gated.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/random/generator.h"
#include "plugin/kernels/transformer/sublayer.h"

namespace paddle_opencl::plugin {
namespace {

struct Dropout {
  const Context& ctx;
  float rate;
  bool is_test;
  Text mode;
  bool fix_seed = false;
  int seed = 0;
  Maybe seed_tensor = paddle::none;

  bool draws() const { return !is_test && rate > 0; }
  double scale() const { return dropout_scale(rate, is_test, mode); }
  compute::RandomState state() const { return dropout_state(ctx, seed_tensor, fix_seed, seed); }

  // In place. Returns the factor that is still to be applied.
  double apply(const View& x, Out mask) const {
    if (!draws()) {
      leave_empty(ctx, {mask}, DataType::UINT8);
      return scale();
    }
    compute::dropout(ctx, state(), rate, scale(), x, x, ctx.output(mask, DataType::UINT8, x.shape));
    return 1;
  }

  void backward(const View& dy, Maybe mask, const View& dx) const {
    compute::map(ctx, "dy, kept, scale => where(kept != 0, dy * scale, 0)",
                 {dy, draws() ? Operand(ctx.view(*mask)) : Operand(1), scale()}, {dx});
  }
};

// What surrounds attention or a feed-forward network: dropout, the residual, and a norm before or after.
struct Frame {
  const Context& ctx;
  In x;
  RowNorm norm;
  bool norm_first;
  Dropout dropout;
  bool adds_residual;

  void normalize(const View& from, const View& to, Out mean, Out variance) const {
    const auto column = [&](Out out) { return ctx.output(out, wide_type(x.dtype()), {from.shape[0]}).unsqueezed(1); };
    compute::layer_norm(ctx, norm.of(from), to, column(mean), column(variance));
  }

  View enter(Out normed, Out mean, Out variance) const {
    if (!norm_first) return ctx.view(x).matrix();
    const View result = ctx.output_like(normed, x)->matrix();
    normalize(ctx.view(x).matrix(), result, mean, variance);
    return result;
  }

  void leave(const LinearLayer& last, const View& hidden, Out mask, Out summed, Out mean, Out variance, Out out) const {
    const Temporary sums = last.unrounded(hidden);
    if (last.bias != nullptr) compute::add(ctx, sums, ctx.view(*last.bias).flat(), sums);
    const double factor = dropout.apply(sums, mask);
    const View to = ctx.output_like(norm_first ? out : summed, x)->matrix();
    compute::map(ctx, "y, factor, x => y * factor + x",
                 {sums, factor, adds_residual ? Operand(ctx.view(x).matrix()) : Operand(0.0)}, {to});
    if (!norm_first) normalize(to, ctx.output_like(out, x)->matrix(), mean, variance);
  }

  struct NormTrace {
    Maybe input, mean, variance;  // the input only after the rest
    Out dscale, dbias;
  };

  Temporary norm_backward(const View& input, const NormTrace& trace, const View& dy) const {
    const auto parameter = [&](Out out, const DenseTensor* model) {
      return out != nullptr && model != nullptr ? Output(ctx.output_like(out, *model)->with_rank(2)) : std::nullopt;
    };
    Temporary dx = ctx.temporary(math_type(dy.dtype), dy.shape);
    compute::layer_norm_grad(
        ctx, norm.of(input),
        {ctx.view(*trace.mean).flat().unsqueezed(1), ctx.view(*trace.variance).flat().unsqueezed(1)}, dy,
        {.x = dx, .scale = parameter(trace.dscale, norm.scale), .bias = parameter(trace.dbias, norm.bias)});
    return dx;
  }

  // `inner(dy, dx)` takes the gradient from before the dropout to what enter() returned.
  template <class Inner>
  void backward(In dout, Maybe mask, const NormTrace& trace, Out dx, const Inner& inner) const {
    const View given = ctx.view(dout).matrix();
    const Temporary dsum =
        norm_first ? Temporary{given, nullptr} : norm_backward(ctx.view(*trace.input).matrix(), trace, given);
    const Temporary dy = ctx.temporary(given.dtype, given.shape);
    dropout.backward(dsum, mask, dy);
    Temporary dentered = ctx.temporary(math_type(given.dtype), given.shape);
    inner(dy, dentered);
    if (norm_first) dentered = norm_backward(ctx.view(x).matrix(), trace, dentered);
    if (dx != nullptr)
      compute::map(ctx, "x, y => x + y", {dentered, adds_residual ? Operand(dsum) : Operand(0.0)},
                   {ctx.output_like(dx, x)->matrix()});
  }
};

void check_activation(Text name) {
  require(name == "relu" || name == "gelu", "act_method must be relu or gelu, but is '{}'", name);
}

void fused_feedforward(const Context& ctx, In x, Maybe seed1, Maybe seed2, In weight1, Maybe bias1, In weight2,
                       Maybe bias2, Maybe scale1, Maybe shift1, Maybe scale2, Maybe shift2, bool norm_first,
                       float epsilon1, float epsilon2, Text activation, float rate1, float rate2, Text mode1,
                       Text mode2, bool is_test, bool fixes1, bool fixes2, int fixed1, int fixed2, bool adds_residual,
                       int ring, Out out, Out mask1, Out mask2, Out mean1, Out variance1, Out mean2, Out variance2,
                       Out widened, Out normed, Out hidden, Out summed) {
  refuse_ring(ring);
  check_activation(activation);
  const RowNorm norm = norm_first ? RowNorm{ctx, scale1.get_ptr(), shift1.get_ptr(), epsilon1}
                                  : RowNorm{ctx, scale2.get_ptr(), shift2.get_ptr(), epsilon2};
  const Frame frame{ctx, x, norm, norm_first, {ctx, rate2, is_test, mode2, fixes2, fixed2, seed2}, adds_residual};
  leave_empty(ctx, {mean1, variance1, mean2, variance2, normed, summed}, x.dtype());
  const View entered = frame.enter(normed, mean1, variance1);
  const Dims shape{entered.shape[0], shape_of(weight1).back()};
  const View before = ctx.output(widened, x.dtype(), shape);
  const View after = ctx.output(hidden, x.dtype(), shape);
  LinearLayer{ctx, ctx.view(weight1), bias1.get_ptr()}(entered, before);
  compute::activate(ctx, activation, before, 1.0, 0.0, after);
  const double factor = Dropout{ctx, rate1, is_test, mode1, fixes1, fixed1, seed1}.apply(after, mask1);
  frame.leave({ctx, ctx.view(weight2), bias2.get_ptr(), factor}, after, mask2, summed, mean2, variance2, out);
}

void fused_feedforward_grad(const Context& ctx, In dout, In x, In weight1, Maybe bias1, In weight2, Maybe mask1,
                            Maybe mask2, In widened, In hidden, Maybe summed, Maybe scale1, Maybe shift1, Maybe normed,
                            Maybe mean1, Maybe variance1, Maybe scale2, Maybe shift2, Maybe mean2, Maybe variance2,
                            Maybe bias2, bool norm_first, float epsilon1, float epsilon2, Text activation, float rate1,
                            float rate2, Text mode1, Text mode2, bool is_test, bool /*fixes1*/, bool /*fixes2*/,
                            int /*fixed1*/, int /*fixed2*/, bool adds_residual, int /*ring*/, Out dx, Out dweight1,
                            Out dbias1, Out dweight2, Out dbias2, Out dscale1, Out dshift1, Out dscale2, Out dshift2) {
  const RowNorm norm = norm_first ? RowNorm{ctx, scale1.get_ptr(), shift1.get_ptr(), epsilon1}
                                  : RowNorm{ctx, scale2.get_ptr(), shift2.get_ptr(), epsilon2};
  const Frame frame{ctx, x, norm, norm_first, {ctx, rate2, is_test, mode2}, adds_residual};
  const Dropout dropout{ctx, rate1, is_test, mode1};
  const auto inner = [&](const View& dy, const View& dentered) {
    LinearLayer{ctx, {}, bias2.get_ptr(), dropout.draws() ? 1 : dropout.scale()}.parameters_grad(
        ctx.view(hidden), dy, ctx.output_like(dweight2, weight2), dbias2);
    const Temporary slopes = ctx.temporary(dy.dtype, shape_of(hidden));
    LinearLayer{ctx, ctx.view(weight2)}.input_grad(dy, slopes);
    dropout.backward(slopes, mask1, slopes);
    compute::map(ctx,
                 activation == "relu" ? compute::formulas_of("relu_grad").real : compute::formulas_of("gelu_grad").real,
                 {ctx.view(widened), slopes}, {slopes});
    const LinearLayer first{ctx, ctx.view(weight1), bias1.get_ptr()};
    first.parameters_grad(ctx.view(norm_first ? *normed : x).matrix(), slopes, ctx.output_like(dweight1, weight1),
                          dbias1);
    first.input_grad(slopes, dentered);
  };
  frame.backward(dout, mask2,
                 norm_first ? Frame::NormTrace{summed, mean1, variance1, dscale1, dshift1}
                            : Frame::NormTrace{summed, mean2, variance2, dscale2, dshift2},
                 dx, inner);
}

// The weight is [inputs, outputs] if `flat`, and otherwise [3, heads, size, inputs].
View qkv_matrix(const View& weight, bool flat) { return flat ? weight : weight.matrix().swapped(0, 1); }

// Of `qkv` [batch, length, 3, heads, size], as the engine takes them.
View part_of(const View& qkv, int which) { return qkv.at(2, which).swapped(1, 2); }

// `cache` is [2, batch, heads, all positions, size].
compute::Attention attention_of(const Context& ctx, const View& qkv, const Output& cache, Maybe mask,
                                const Dropout& dropout) {
  return {.q = part_of(qkv, 0),
          .k = cache ? cache->at(0, 0) : part_of(qkv, 1),
          .v = cache ? cache->at(0, 1) : part_of(qkv, 2),
          .scale = 1 / std::sqrt(static_cast<double>(qkv.shape[4])),
          .mask = mask ? Output(ctx.view(*mask)) : std::nullopt,
          .dropout = dropout.draws() ? dropout.rate : 0};
}

// The engine scales what it keeps, which Paddle's other mode does not.
double attention_factor(const Dropout& dropout) { return dropout.mode == "upscale_in_train" ? 1 : 1 - dropout.rate; }

// It stores no scores. The gradient gets the data of only some outputs, which hold what it needs whatever their names.
void fused_attention(const Context& ctx, In x, Maybe scale1, Maybe shift1, In qkv_weight, Maybe qkv_bias, Maybe cache,
                     Maybe mask, In weight, Maybe bias, Maybe scale2, Maybe shift2, int heads, bool flat,
                     bool norm_first, float epsilon1, float rate1, bool is_test, bool fixes1, int fixed1, Text mode1,
                     float rate2, bool fixes2, int fixed2, Text mode2, float epsilon2, bool adds_residual, int ring,
                     Out mean1, Out variance1, Out normed, Out product, Out biased, Out qkv_out, Out scores, Out mixed,
                     Out log_sums, Out random_state, Out kept_cache, Out kept_mask, Out heads_out, Out linear_out,
                     Out mask2, Out mean2, Out variance2, Out summed, Out cache_out, Out out) {
  refuse_ring(ring);
  const RowNorm norm = norm_first ? RowNorm{ctx, scale1.get_ptr(), shift1.get_ptr(), epsilon1}
                                  : RowNorm{ctx, scale2.get_ptr(), shift2.get_ptr(), epsilon2};
  const Frame frame{ctx, x, norm, norm_first, {ctx, rate2, is_test, mode2, fixes2, fixed2}, adds_residual};
  leave_empty(ctx,
              {mean1, variance1, normed, product, biased, kept_cache, scores, mixed, kept_mask, linear_out, mean2,
               variance2, summed, cache_out},
              x.dtype());
  const View entered = frame.enter(normed, mean1, variance1);
  const LinearLayer project{ctx, qkv_matrix(ctx.view(qkv_weight), flat), qkv_bias.get_ptr()};
  if (!flat) heads = static_cast<int>(qkv_weight.dims()[1]);
  const int64_t batch = x.dims()[0];
  const int64_t length = x.dims()[1];
  const int64_t size = project.weight.shape[1] / 3 / std::max(heads, 1);
  const View qkv = ctx.output(qkv_out, x.dtype(), {batch, length, 3, heads, size});
  project(entered, qkv.reshaped({batch * length, project.weight.shape[1]}));

  Output grown;
  if (cache) {
    const View old = ctx.view(*cache).with_rank(5);
    grown = ctx.output(cache_out, x.dtype(), {2, batch, heads, old.shape[3] + length, size});
    compute::copy(ctx, old, grown->sliced(3, 0, old.shape[3]));
    compute::copy(ctx, qkv.sliced(2, 1, 2).permuted({2, 0, 3, 1, 4}), grown->sliced(3, old.shape[3], length));
    if (!is_test) ctx.assign(kept_cache, *cache_out);
  }
  if (mask && kept_mask != nullptr) ctx.assign(kept_mask, *mask);
  const Dropout dropout{ctx, rate1, is_test, mode1, fixes1, fixed1};
  compute::Attention form = attention_of(ctx, qkv, grown, mask, dropout);
  form.random_state = ctx.output(random_state, DataType::INT64, {2});
  if (dropout.draws()) compute::store_state(ctx, dropout.state(), form.random_state);
  const View attended = ctx.output(heads_out, x.dtype(), {batch, length, heads, size});
  compute::attend(ctx, form, attended.swapped(1, 2),
                  ctx.output(log_sums, wide_type(x.dtype()), {batch, heads, length}));
  frame.leave({ctx, ctx.view(weight), bias.get_ptr(), attention_factor(dropout)},
              attended.reshaped({batch * length, heads * size}), mask2, summed, mean2, variance2, out);
}

void fused_attention_grad(const Context& ctx, In dout, In x, In qkv_weight, Maybe qkv_bias, Maybe /*biased*/,
                          Maybe given_mask, Maybe mask, In weight, Maybe bias, Maybe scale1, Maybe shift1, Maybe scale2,
                          Maybe shift2, Maybe normed, Maybe mean1, Maybe variance1, Maybe mean2, Maybe variance2,
                          Maybe summed, Maybe /*product*/, In qkv_out, Maybe /*scores*/, Maybe /*mixed*/, In log_sums,
                          Maybe random_state, Maybe cache, In heads_out, Maybe /*linear_out*/, Maybe mask2,
                          int /*heads*/, bool flat, bool norm_first, float epsilon1, float rate1, bool is_test,
                          bool /*fixes1*/, int /*fixed1*/, Text mode1, float rate2, bool /*fixes2*/, int /*fixed2*/,
                          Text mode2, float epsilon2, bool adds_residual, int /*ring*/, Out dqkv_bias, Out step1,
                          Out step2, Out dbias, Out dscale1, Out dshift1, Out dscale2, Out dshift2, Out dx,
                          Out dqkv_weight, Out dweight, Out step3, Out step4, Out step5, Out step6, Out step7,
                          Out step8, Out step9, Out step10, Out step11, Out step12) {
  leave_empty(ctx, {step1, step2, step3, step4, step5, step6, step7, step8, step9, step10, step11, step12}, x.dtype());
  const RowNorm norm = norm_first ? RowNorm{ctx, scale1.get_ptr(), shift1.get_ptr(), epsilon1}
                                  : RowNorm{ctx, scale2.get_ptr(), shift2.get_ptr(), epsilon2};
  const Frame frame{ctx, x, norm, norm_first, {ctx, rate2, is_test, mode2}, adds_residual};
  const Dropout dropout{ctx, rate1, is_test, mode1};
  const View qkv = ctx.view(qkv_out);
  const View attended = ctx.view(heads_out);
  const Output grown = cache && cache->numel() > 0 ? Output(ctx.view(*cache)) : std::nullopt;
  const auto inner = [&](const View& dy, const View& dentered) {
    const LinearLayer last{ctx, ctx.view(weight), bias.get_ptr(), attention_factor(dropout)};
    const Dims rows{dy.shape[0], last.weight.shape[0]};
    last.parameters_grad(attended.reshaped(rows), dy, ctx.output_like(dweight, weight), dbias);
    const Temporary dattended = ctx.temporary(dy.dtype, attended.shape);
    last.input_grad(dy, dattended.reshaped(rows));

    compute::Attention form = attention_of(ctx, qkv, grown, given_mask ? mask : given_mask, dropout);
    if (dropout.draws()) form.random_state = ctx.view(*random_state);
    const Temporary dqkv = ctx.temporary(qkv.dtype, qkv.shape);
    const Temporary dcache = grown ? ctx.temporary(qkv.dtype, grown->shape) : Temporary{};
    const compute::Attention to = attention_of(ctx, dqkv, grown ? Output(dcache) : std::nullopt, paddle::none, dropout);
    compute::attend_grad(ctx, form, attended.swapped(1, 2), ctx.view(log_sums),
                         {.dout = dattended.swapped(1, 2), .dq = to.q, .dk = to.k, .dv = to.v});
    if (grown)
      compute::copy(ctx, dcache.sliced(3, dcache.shape[3] - qkv.shape[1], qkv.shape[1]),
                    dqkv.sliced(2, 1, 2).permuted({2, 0, 3, 1, 4}));

    const LinearLayer project{ctx, qkv_matrix(ctx.view(qkv_weight), flat), qkv_bias.get_ptr()};
    const View slopes = dqkv.reshaped({rows[0], 3 * rows[1]});
    project.parameters_grad(
        ctx.view(norm_first ? *normed : x).matrix(), slopes,
        dqkv_weight != nullptr ? Output(qkv_matrix(*ctx.output_like(dqkv_weight, qkv_weight), flat)) : std::nullopt,
        dqkv_bias);
    project.input_grad(slopes, dentered);
  };
  frame.backward(dout, mask2,
                 norm_first ? Frame::NormTrace{summed, mean1, variance1, dscale1, dshift1}
                            : Frame::NormTrace{summed, mean2, variance2, dscale2, dshift2},
                 dx, inner);
}

const KernelGroup kFusedAttentionKernels([](Registry& registry) {
  registry.add<"fused_feedforward", fused_feedforward>(kFloats, {.host_inputs = {1, 2}, .mixed_dtypes = true});
  registry.add<"fused_feedforward_grad", fused_feedforward_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_attention", fused_attention>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_attention_grad", fused_attention_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
