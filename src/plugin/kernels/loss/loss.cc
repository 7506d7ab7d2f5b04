#include "compute/loss/nll.h"
#include "compute/loss/pointwise.formula.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/sequence/ctc.h"
#include "compute/sequence/lattice.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::only_axis;

void bce_loss(const Context& ctx, In x, In label, Out out) {
  compute::map(ctx, formulas::bce_loss{.p = ctx.view(x), .label = ctx.view(label)}, {.loss = ctx.output_like(out, x)});
}

void bce_loss_grad(const Context& ctx, In x, In label, In dout, Out dx) {
  compute::map(ctx, formulas::bce_loss_grad{.p = ctx.view(x), .label = ctx.view(label), .dloss = ctx.view(dout)},
               {.dp = ctx.output_like(dx, x)});
}

void log_loss(const Context& ctx, In x, In label, float epsilon, Out out) {
  compute::map(ctx, formulas::log_loss{.p = ctx.view(x), .label = ctx.view(label), .epsilon = epsilon},
               {.loss = ctx.output_like(out, x)});
}

void log_loss_grad(const Context& ctx, In x, In label, In dout, float epsilon, Out dx) {
  compute::map(
      ctx,
      formulas::log_loss_grad{.p = ctx.view(x), .label = ctx.view(label), .dloss = ctx.view(dout), .epsilon = epsilon},
      {.dp = ctx.output_like(dx, x)});
}

void huber_loss(const Context& ctx, In x, In label, float delta, Out out, Out residual) {
  compute::map(ctx, formulas::huber_loss{.x = ctx.view(x), .label = ctx.view(label), .delta = delta},
               {.loss = ctx.output_like(out, x), .residual = ctx.output_like(residual, x)});
}

void huber_loss_grad(const Context& ctx, In residual, In dout, float delta, Out dx, Out dlabel) {
  compute::map(ctx, formulas::huber_loss_grad{.residual = ctx.view(residual), .dloss = ctx.view(dout), .delta = delta},
               {.dx = ctx.output_like(dx, residual), .dlabel = ctx.output_like(dlabel, residual)});
}

void label_smooth(const Context& ctx, In label, Maybe prior, float epsilon, Out out) {
  const int64_t classes = label.dims()[label.dims().size() - 1];
  compute::map(ctx, "y, prior, e => (1 - e) * y + e * prior",
               {ctx.view(label), ctx.view_or(prior, {classes}, 1.0 / static_cast<double>(classes)), epsilon},
               {ctx.output_like(out, label)});
}

void label_smooth_grad(const Context& ctx, In dout, float epsilon, Out dlabel) {
  compute::map(ctx, compute::elementwise("multiply").formula(), {ctx.view(dout), 1.0 - epsilon},
               {ctx.output_like(dlabel, dout)});
}

double divisor_for(In x, Text reduction) {
  require(reduction == "none" || reduction == "sum" || reduction == "mean" || reduction == "batchmean",
          "there is no reduction '{}'", reduction);
  if (reduction == "mean") return static_cast<double>(x.numel());
  return reduction == "batchmean" && x.dims().size() > 0 ? static_cast<double>(x.dims()[0]) : 1;
}

void kldiv_loss(const Context& ctx, In x, In label, Text reduction, bool log_target, Out out) {
  const View to = ctx.output(out, x.dtype());
  const Temporary terms =
      reduction == "none" ? Temporary{to, nullptr} : ctx.temporary(math_type(to.dtype), shape_of(x));
  compute::map(ctx, log_target ? "x, y => exp(y) * (y - x)" : "x, y => where(y <= 0, 0, y * (log(y) - x))",
               {ctx.view(x), ctx.view(label)}, {terms});
  if (reduction == "none") return;
  compute::reduce(ctx, "x, n => total = SUM(x); divided(total, n)", {terms.flat(), divisor_for(x, reduction)},
                  only_axis(0), {.per_row = {to.flat()}});
}

void kldiv_loss_grad(const Context& ctx, In x, In label, In dout, Text reduction, bool log_target, Out dx) {
  compute::map(ctx, log_target ? "d, y, n => -d * exp(y) / n" : "d, y, n => where(y <= 0, 0, -d * y / n)",
               {ctx.view(dout), ctx.view(label), divisor_for(x, reduction)},
               {ctx.output(dx, dout.dtype(), shape_of(x))});
}

// With `normalize`, the number of labels that are not ignored.
Temporary counted_labels(const Context& ctx, In x, In label, bool normalize, int ignored) {
  Temporary count = constant(ctx, 1, wide_type(x.dtype()));
  if (normalize) {
    compute::reduce(ctx, "y, ignored => n = SUM(number(y != ignored)); larger(n, 1)", {ctx.view(label).flat(), ignored},
                    only_axis(0), {.per_row = {count.flat()}}, count.dtype);
  }
  return count;
}

// Paddle's Python has mixed the labels into these.
Operand positive_weights(const Context& ctx, Maybe weights) {
  return weights ? Operand(ctx.view(*weights)) : Operand(1.0);
}

void sigmoid_cross_entropy(const Context& ctx, In x, In label, Maybe weights, bool normalize, int ignored, Out out) {
  const View logits = ctx.view(x);
  compute::map(ctx,
               formulas::sigmoid_cross_entropy{.x = logits,
                                               .label = ctx.view(label),
                                               .weight = positive_weights(ctx, weights),
                                               .ignored = ignored,
                                               .count = counted_labels(ctx, x, label, normalize, ignored)},
               {.loss = ctx.output_like(out, x)});
}

void sigmoid_cross_entropy_grad(const Context& ctx, In x, In label, Maybe weights, In dout, bool normalize, int ignored,
                                Out dx) {
  compute::map(ctx,
               formulas::sigmoid_cross_entropy_grad{.x = ctx.view(x),
                                                    .label = ctx.view(label),
                                                    .weight = positive_weights(ctx, weights),
                                                    .dloss = ctx.view(dout),
                                                    .ignored = ignored,
                                                    .count = counted_labels(ctx, x, label, normalize, ignored)},
               {.dx = ctx.output_like(dx, x)});
}

compute::NllLoss nll_of(const Context& ctx, In x, In label, Maybe weights, int64_t ignored) {
  return {ctx, shape_of(x), dtype_of(x.dtype()), ctx.view(label), ctx.view(weights), ignored};
}

compute::NllLoss::Reduction reduction_named(Text name) {
  using enum compute::NllLoss::Reduction;
  if (name == "none") return kNone;
  return name == "mean" ? kMean : kSum;
}

void nll_loss(const Context& ctx, In x, In label, Maybe weights, int64_t ignored, Text reduction, Out out,
              Out total_weight) {
  nll_of(ctx, x, label, weights, ignored)
      .forward(reduction_named(reduction), ctx.view(x), ctx.output(out, x.dtype()),
               ctx.output(total_weight, x.dtype()));
}

void nll_loss_grad(const Context& ctx, In x, In label, Maybe weights, In total_weight, In dout, int64_t ignored,
                   Text reduction, Out dx) {
  nll_of(ctx, x, label, weights, ignored)
      .backward(reduction_named(reduction), ctx.view(total_weight), ctx.view(dout),
                ctx.output(dx, dout.dtype(), shape_of(x)));
}

void warpctc(const Context& ctx, In logits, In labels, Maybe steps, Maybe label_lengths, int blank,
             bool /*norm_by_times*/, Out loss, Out gradient) {
  if (!steps || !label_lengths)
    fail(ErrorKind::kUnsupported, "needs padded batches with their lengths, and takes no LoD");
  compute::ctc(ctx, ctx.view(logits),
               {.labels = ctx.view(labels),
                .label_lengths = ctx.view(*label_lengths).flat(),
                .steps = ctx.view(*steps).flat(),
                .blank = blank},
               ctx.output(loss, logits.dtype(), {logits.dims()[1], 1}).flat(), *ctx.output_like(gradient, logits));
}

void warpctc_grad(const Context& ctx, In /*logits*/, Maybe steps, In gradient, In dloss, int /*blank*/,
                  bool norm_by_times, Out dx) {
  const Dims by_sequence{gradient.dims()[1], 1};
  compute::map(ctx, "g, d, steps => g * d / larger(steps, 1)",
               {ctx.view(gradient), ctx.view(dloss).reshaped(by_sequence),
                norm_by_times ? ctx.view_or(steps, by_sequence, 1) : Operand(1.0)},
               {ctx.output_like(dx, gradient)});
}

// As on Paddle's CPU, the input is log-probabilities [batch, time, labels + 1, classes].
void warprnnt(const Context& ctx, In x, In labels, In steps, In label_lengths, int blank, float fast_emit, Out loss,
              Out gradient) {
  require(x.dims().size() == 4 && labels.dims().size() == 2 && labels.dims()[0] == x.dims()[0] &&
              labels.dims()[1] + 1 >= x.dims()[2] && steps.numel() == x.dims()[0] &&
              label_lengths.numel() == x.dims()[0],
          "input of shape {} does not fit labels of shape {} and lengths of shapes {} and {}", shape_of(x),
          shape_of(labels), shape_of(steps), shape_of(label_lengths));
  compute::transducer_loss(
      ctx, ctx.view(x),
      {.labels = ctx.view(labels), .label_lengths = ctx.view(label_lengths), .steps = ctx.view(steps), .blank = blank},
      fast_emit, ctx.output(loss, x.dtype(), {x.dims()[0]}), *ctx.output_like(gradient, x));
}

void warprnnt_grad(const Context& ctx, In /*x*/, In /*steps*/, In gradient, In dloss, int /*blank*/,
                   float /*fast_emit*/, Out dx) {
  compute::map(ctx, "x, y => x * y", {ctx.view(gradient), ctx.view(dloss).reshaped({dloss.numel(), 1, 1, 1})},
               {ctx.output_like(dx, gradient)});
}

const KernelGroup kLossKernels([](Registry& registry) {
  registry.add<"bce_loss", bce_loss>(kFloats);
  registry.add<"bce_loss_grad", bce_loss_grad>(kFloats);
  registry.add<"log_loss", log_loss>(kFloats);
  registry.add<"log_loss_grad", log_loss_grad>(kFloats);
  registry.add<"huber_loss", huber_loss>(kFloats);
  registry.add<"huber_loss_grad", huber_loss_grad>(kFloats);
  registry.add<"label_smooth", label_smooth>(kFloats);
  registry.add<"label_smooth_grad", label_smooth_grad>(kFloats);
  registry.add<"kldiv_loss", kldiv_loss>(kFloats);
  registry.add<"kldiv_loss_grad", kldiv_loss_grad>(kFloats);
  registry.add<"sigmoid_cross_entropy_with_logits", sigmoid_cross_entropy>(kFloats);
  registry.add<"sigmoid_cross_entropy_with_logits_grad", sigmoid_cross_entropy_grad>(kFloats);
  registry.add<"nll_loss", nll_loss>(kFloats);
  registry.add<"nll_loss_grad", nll_loss_grad>(kFloats);
  registry.add<"warpctc", warpctc>(kFloats);
  registry.add<"warpctc_grad", warpctc_grad>(kFloats);
  registry.add<"warprnnt", warprnnt>(kFloats);
  registry.add<"warprnnt_grad", warprnnt_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
