#include "compute/normalization/softmax.h"

#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

int axis_of(In x, int axis) { return normalize_axis(axis, x.dims().size()); }

template <auto Engine>
void softmax(const Context& ctx, In x, int axis, Out out) {
  const View from = ctx.view(x);
  Engine(ctx, from, axis_of(x, axis), ctx.output(out, x.dtype(), from.shape));
}

template <auto Engine>
void softmax_grad(const Context& ctx, In out, In dout, int axis, Out dx) {
  Engine(ctx, ctx.view(out), ctx.view(dout), axis_of(out, axis), ctx.output(dx, out.dtype(), shape_of(out)));
}

void masked_softmax(const Context& ctx, In x, In mask, Out out) {
  compute::masked_softmax(ctx, ctx.view(x), ctx.view(mask), *ctx.output_like(out, x));
}

void causal_softmax(const Context& ctx, In x, Out out) {
  require(x.dims().size() >= 2, "needs at least 2 axes, but got shape {}", shape_of(x));
  compute::causal_softmax(ctx, ctx.view(x), *ctx.output_like(out, x));
}

void last_axis_grad(const Context& ctx, In out, In dout, Out dx) {
  softmax_grad<compute::softmax_grad>(ctx, out, dout, -1, dx);
}

// The computation is always the stable one.
void cross_entropy(const Context& ctx, In x, In labels, bool soft_labels, bool use_softmax, bool /*stable*/,
                   int ignored, int axis, Out probabilities, Out loss) {
  const View from = ctx.view(x);
  compute::cross_entropy(
      ctx, {.axis = axis_of(x, axis), .from_logits = use_softmax, .soft_labels = soft_labels, .ignored = ignored}, from,
      ctx.view(labels), ctx.output(probabilities, x.dtype(), from.shape), ctx.output(loss, x.dtype()));
}

void cross_entropy_grad(const Context& ctx, In labels, In probabilities, In dloss, bool soft_labels, bool use_softmax,
                        bool /*stable*/, int ignored, int axis, Out dx) {
  compute::cross_entropy_grad(ctx,
                              {.axis = axis_of(probabilities, axis),
                               .from_logits = use_softmax,
                               .soft_labels = soft_labels,
                               .ignored = ignored},
                              ctx.view(probabilities), ctx.view(labels), ctx.view(dloss),
                              ctx.output(dx, probabilities.dtype(), shape_of(probabilities)));
}

// The gradient for the logits, as bfloat16.
void cross_entropy_grad_with_downcast(const Context& ctx, In labels, In probabilities, In dloss, Out dx) {
  constexpr int64_t kIgnored = -100;
  const View from = ctx.view(probabilities);
  const Dims rows = compute::reduced_shape(from.shape, compute::only_axis(from.rank() - 1));
  compute::cross_entropy_grad(
      ctx, {.axis = from.rank() - 1, .from_logits = true, .soft_labels = false, .ignored = kIgnored}, from,
      ctx.view(labels).reshaped(rows), ctx.view(dloss).reshaped(rows), ctx.output(dx, DataType::BFLOAT16, from.shape));
}

// With `hard`, the largest becomes 1 and the others 0.
void gumbel_softmax(const Context& ctx, In x, float temperature, bool hard, int axis, Out out) {
  require(temperature > 0, "the temperature must be positive, not {}", temperature);
  const View from = ctx.view(x).with_rank(1), to = ctx.output_like(out, x)->with_rank(1);
  axis = normalize_axis(axis, from.rank());
  const Temporary noisy = ctx.temporary(math_type(from.dtype), from.shape);
  compute::exponential(ctx, next_state(ctx), 1, noisy);
  compute::map(ctx, "x, noise, temperature => (x - log(noise)) / temperature", {from, noisy, temperature}, {noisy});
  if (!hard) return compute::softmax(ctx, noisy, axis, to);
  compute::reduce(ctx, "x, long i => top, first = ARGMAX(x, i); number(mask(i == first))",
                  {noisy, Operand::index_along(from.shape, axis)}, compute::only_axis(axis), {.per_element = {to}});
}

const KernelGroup kSoftmaxKernels([](Registry& registry) {
  registry.add<"softmax", softmax<compute::softmax>>(kFloats);
  registry.add<"softmax_grad", softmax_grad<compute::softmax_grad>>(kFloats);
  registry.add<"log_softmax", softmax<compute::log_softmax>>(kFloats);
  registry.add<"log_softmax_grad", softmax_grad<compute::log_softmax_grad>>(kFloats);
  registry.add<"fused_softmax_mask", masked_softmax>(kFloats);
  registry.add<"fused_softmax_mask_grad", last_axis_grad>(kFloats);
  registry.add<"fused_softmax_mask_upper_triangle", causal_softmax>(kFloats);
  registry.add<"fused_softmax_mask_upper_triangle_grad", last_axis_grad>(kFloats);
  registry.add<"cross_entropy_with_softmax", cross_entropy>(kFloats);
  registry.add<"cross_entropy_with_softmax_grad", cross_entropy_grad>(kFloats);
  registry.add<"cross_entropy_with_softmax_bwd_w_downcast", cross_entropy_grad_with_downcast>(kFloats);
  registry.add<"gumbel_softmax", gumbel_softmax>(kFloats);
  registry.add<"gumbel_softmax_grad", softmax_grad<compute::softmax_grad>>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
