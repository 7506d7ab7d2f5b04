// Choosing elements by a bool tensor.

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "compute/moe/experts.h"
#include "compute/scan/nonzero.h"
#include "compute/scan/scan.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

void where(const Context& ctx, In condition, In x, In y, Out out) {
  const View chosen = ctx.view(x);
  const View otherwise = ctx.view(y);
  compute::choose(ctx, ctx.view(condition), chosen, otherwise, ctx.output(out, x.dtype()));
}

// The gradient for the side that `mask` does or does not choose, which may have been broadcast.
void side_gradient(const Context& ctx, In mask, In dout, bool side, const Output& to) {
  if (!to) return;
  const View gradient = ctx.view(dout);
  const bool direct = to->shape == gradient.shape && to->dtype == gradient.dtype;
  const Temporary kept = direct ? Temporary{*to, nullptr} : ctx.temporary(gradient.dtype, gradient.shape);
  const Temporary nothing = constant(ctx, 0, dout.dtype());
  compute::choose(ctx, ctx.view(mask), side ? gradient : nothing, side ? nothing : gradient, kept);
  if (!direct) compute::sum_to(ctx, kept, *to);
}

void where_grad(const Context& ctx, In condition, In x, In y, In dout, Out dx, Out dy) {
  side_gradient(ctx, condition, dout, false, ctx.output_like(dy, y));
  side_gradient(ctx, condition, dout, true, ctx.output_like(dx, x));
}

void masked_fill(const Context& ctx, In x, In mask, In value, Out out) {
  const View from = ctx.view(x);
  const View to = ctx.output(out, x.dtype(), compute::broadcast_shapes(from.shape, shape_of(mask)));
  const Temporary filler = compute::with_dtype(ctx, ctx.view(value), to.dtype);
  compute::choose(ctx, ctx.view(mask), compute::fitted(filler, to.rank()), from, to);
}

void masked_fill_grad(const Context& ctx, In x, In mask, In value, In dout, Out dx, Out dvalue) {
  if (const Output to = ctx.output_like(dvalue, value))
    side_gradient(ctx, mask, dout, true, compute::fitted(*to, dout.dims().size()));
  side_gradient(ctx, mask, dout, false, ctx.output_like(dx, x));
}

// The elements of x under the mask, once the two are broadcast together.
compute::Selection masked(const Context& ctx, const View& x, In mask) {
  const Dims shape = compute::broadcast_shapes(x.shape, shape_of(mask));
  if (shape == x.shape && shape == shape_of(mask)) {
    return compute::select_along(ctx, x.flat(), 0, compute::nonzero_positions(ctx, ctx.view(mask)));
  }
  const Temporary found = compute::nonzero_coordinates(ctx, compute::cloned(ctx, ctx.view(mask).broadcast_to(shape)));
  compute::FixedVector<View, compute::kMaxRank> coordinates;
  for (int axis = 0; axis < shape.size(); ++axis) coordinates.push_back(found.at(1, axis));
  return compute::select_block(ctx, x.broadcast_to(shape), 0, coordinates);
}

void masked_select(const Context& ctx, In x, In mask, Out out) {
  const compute::Selection from = masked(ctx, ctx.view(x), mask);
  compute::gather(ctx, from, ctx.output(out, x.dtype(), from.shape()));
}

// For each of the flat flags, how many are set before it, or -1 if it is not set itself.
Temporary ranks_of_set(const Context& ctx, const View& flags) {
  Temporary ranks = compute::running_sums(ctx, flags, {.exclusive = true});
  compute::map(ctx, "rank, flag => where(flag != 0, rank, -1)", {ranks, flags}, {ranks});
  return ranks;
}

// Each element fetches its own gradient, so this need not wait for a count.
void masked_select_grad(const Context& ctx, In x, In mask, In dout, Out dx) {
  const Dims shape = compute::broadcast_shapes(shape_of(x), shape_of(mask));
  const View to = ctx.output(dx, dout.dtype(), shape_of(x));
  if (dout.numel() == 0) return compute::zero(ctx, to);
  const Temporary ranks = ranks_of_set(ctx, compute::cloned(ctx, ctx.view(mask).broadcast_to(shape)).flat());
  const auto from = compute::select_along(ctx, ctx.view(dout).flat(), 0, ranks, compute::Negative::kSelectsNothing);
  if (to.shape == shape) return compute::gather(ctx, from, to.flat());
  compute::sum_to(ctx, compute::gathered(ctx, from).reshaped(shape), to);
}

void nonzero(const Context& ctx, In x, Out out) {
  const compute::Nonzeros found(ctx, ctx.view(x));
  found.write(shape_of(x), ctx.output(out, DataType::INT64, {found.count(), x.dims().size()}));
}

// `nonzero` without the wait for a count. More than `count` are reported, and fewer leave rows of zeros.
void restrict_nonzero(const Context& ctx, In x, int64_t count, Out out) {
  require(count >= 0, "total_true_num cannot be negative, but is {}", count);
  const Temporary flags = compute::with_dtype(ctx, ctx.view(x).flat(), DType::kBool);
  const Temporary slots = ranks_of_set(ctx, flags);
  const Temporary found = compute::coordinates_of(
      ctx, compute::by_row(ctx, slots, Operand::index_along(slots.shape, 0), count, 0), shape_of(x));
  compute::copy(ctx, found, ctx.output(out, DataType::INT64, found.shape));
}

const KernelGroup kMaskedKernels([](Registry& registry) {
  registry.add<"where", where>(kAllTypes);
  registry.add<"where_grad", where_grad>(kReals | kComplex);
  registry.add<"masked_fill", masked_fill>(kAllTypes);
  registry.add<"masked_fill_grad", masked_fill_grad>(kReals | kComplex);
  registry.add<"masked_select", masked_select>(kAllTypes);
  registry.add<"masked_select_grad", masked_select_grad>(kReals | kComplex);
  registry.add<"nonzero", nonzero>(kAllTypes);
  registry.add<"restrict_nonzero", restrict_nonzero>(kReals);
});

}  // namespace
}  // namespace paddle_opencl::plugin
