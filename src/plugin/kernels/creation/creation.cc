// Tensors made from attributes.

#include <bit>
#include <cmath>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/batching.h"
#include "compute/map/map.h"
#include "compute/map/numbers.formula.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// Paddle gives every device this one, except for complex numbers.
void empty(const Context& ctx, const IntArray& shape, DataType dtype, Out out) {
  ctx.output(out, dtype, to_dims(shape));
}

void full(const Context& ctx, const IntArray& shape, const Scalar& value, DataType dtype, Out out) {
  fill_with(ctx, ctx.output(out, dtype, to_dims(shape)), value);
}

void full_like(const Context& ctx, In x, const Scalar& value, DataType dtype, Out out) {
  fill_with(ctx, ctx.output(out, dtype == DataType::UNDEFINED ? x.dtype() : dtype, shape_of(x)), value);
}

void full_with_tensor(const Context& ctx, In value, const IntArray& shape, DataType dtype, Out out) {
  const View to = ctx.output(out, dtype, to_dims(shape));
  if (on_device(value)) {
    compute::cast(ctx, ctx.view(value).reshaped({}), to);
  } else {
    fill_with(ctx, to, read_scalars(ctx, value).at(0));
  }
}

void full_batch_size_like(const Context& ctx, In x, Ints shape, const Scalar& value, DataType dtype, int x_axis,
                          int out_axis, Out out) {
  Dims sizes = to_dims(shape);
  const bool has_sequences = x_axis == 0 && !x.lod().empty();
  sizes[normalize_axis(out_axis, sizes.size())] = has_sequences ? std::ssize(x.lod().back()) - 1 : x.dims().at(x_axis);
  fill_with(ctx, ctx.output(out, dtype, sizes), value);
}

void fill(const Context& ctx, In x, const Scalar& value, Out out) {
  const View to = out->IsSharedBufferWith(x) ? ctx.strided(*out) : ctx.output(out, x.dtype());
  // A captured step clears many gradients in a row.
  const bool clears =
      ctx.capture() != nullptr && !is_complex(to.dtype) && std::bit_cast<uint64_t>(value.to<double>()) == 0;
  if (clears) {
    compute::zero(compute::Batching(ctx), to);
  } else {
    fill_with(ctx, to, value);
  }
}

void fill_grad(const Context& ctx, In dout, const Scalar& /*value*/, Out dx) {
  if (dx != nullptr) ctx.zeros(dx, dout.dtype(), dout);
}

void assign_value(const Context& ctx, Ints shape, DataType dtype, const std::vector<Scalar>& values, Out out) {
  fill_with(ctx, ctx.output(out, dtype, to_dims(shape)), values);
}

void eye(const Context& ctx, const Scalar& rows, const Scalar& columns, DataType dtype, Out out) {
  const View to =
      ctx.output(out, dtype, {rows.to<int64_t>(), (columns.to<int64_t>() < 0 ? rows : columns).to<int64_t>()});
  compute::zero(ctx, to);
  fill_with(ctx, to.diagonal(0, 1), 1);
}

template <bool WithEnd>
void arange(const Context& ctx, const Scalar& start, const Scalar& end, const Scalar& step, Out out) {
  require(step.to<double>() != 0, "the step cannot be 0");
  const auto is_whole = [](const Scalar& value) { return is_integral(dtype_of(value.dtype())); };
  const double span = (end.to<double>() - start.to<double>()) / step.to<double>();
  const double steps = WithEnd ? std::floor(span) + 1 : std::ceil(span);
  require(std::abs(steps) < 0x1p62, "cannot count from {} to {}", start.to<double>(), end.to<double>());
  auto count = static_cast<int64_t>(steps);
  if (is_whole(start) && is_whole(end) && is_whole(step)) {
    const int64_t sign = step.to<int64_t>() < 0 ? -1 : 1;
    count = compute::ceil_div(sign * (end.to<int64_t>() - start.to<int64_t>()) + WithEnd, sign * step.to<int64_t>());
  }
  const View to = ctx.output(out, out->dtype(), {std::max<int64_t>(count, 0)});
  compute::map(ctx, "start, step, i => start + step * i",
               {number(start, out->dtype()), number(step, out->dtype()), Operand::index_along(to.shape, 0)}, {to},
               is_float(to.dtype) ? finest_float(ctx) : DType::kInt64);
}

template <bool WithEnd>
void arange_tensor(const Context& ctx, In start, In end, In step, Out out) {
  arange<WithEnd>(ctx, read_scalars(ctx, start).at(0), read_scalars(ctx, end).at(0), read_scalars(ctx, step).at(0),
                  out);
}

// An end of a range, in which integers count from whole numbers.
double end_at(const Context& ctx, In tensor, DataType dtype) {
  const double value = read_doubles(ctx, tensor).at(0);
  return is_float(dtype_of(dtype)) ? value : std::trunc(value);
}

void spaced(const Context& ctx, double first, double last, In count, DataType dtype, Out out) {
  const auto length = read_scalars(ctx, count).at(0).to<int64_t>();
  require(length >= 0, "cannot make {} numbers", length);
  const View to = ctx.output(out, dtype, {length});
  compute::map(ctx,
               formulas::linspace{.first = first,
                                  .last = last,
                                  .step = (last - first) / static_cast<double>(std::max<int64_t>(length - 1, 1)),
                                  .i = Operand::index_along(to.shape, 0),
                                  .count = length},
               {.value = to}, finest_float(ctx));
}

void linspace(const Context& ctx, In start, In stop, In count, DataType dtype, Out out) {
  spaced(ctx, end_at(ctx, start, dtype), end_at(ctx, stop, dtype), count, dtype, out);
}

void logspace(const Context& ctx, In start, In stop, In count, In base, DataType dtype, Out out) {
  DenseTensor exponents;
  spaced(ctx, end_at(ctx, start, dtype), end_at(ctx, stop, dtype), count, paddle_type(finest_float(ctx)), &exponents);
  // A whole power may come out just below itself.
  compute::map(ctx,
               is_float(dtype_of(dtype))
                   ? "e, base => power(base, e)"
                   : "e, base => where((e == rint(e)) & (e >= 0), rint(power(base, e)), power(base, e))",
               {ctx.view(exponents), end_at(ctx, base, dtype)}, {ctx.output(out, dtype, shape_of(exponents))});
}

// Waits for the longest length, unless that is given.
void sequence_mask(const Context& ctx, In x, const Scalar& longest, DataType dtype, Out out) {
  const View lengths = ctx.view(x);
  auto width = longest.to<int64_t>();
  if (width < 0) width = compute::read_largest(ctx, lengths);
  Dims shape = lengths.shape;
  shape.push_back(width);
  const Temporary inside =
      compute::mapped(ctx, "length, i => i < length",
                      {lengths.unsqueezed(lengths.rank()), Operand::index_along({width}, 0)}, DType::kBool);
  compute::cast(ctx, inside, ctx.output(out, dtype, shape));
}

const KernelGroup kCreationKernels([](Registry& registry) {
  registry.add<"empty", empty>(kComplex);
  registry.add<"full", full>(kAllTypes);
  registry.add<"full_like", full_like>(kAllTypes);
  registry.add<"full_with_tensor", full_with_tensor>(kAllTypes, {.host_inputs = {0}});
  registry.add<"full_batch_size_like", full_batch_size_like>(kAllTypes);
  registry.add<"fill", fill>(kAllTypes);
  registry.add<"fill_grad", fill_grad>(kAllTypes);
  registry.add<"assign_value", assign_value>(kAllTypes);
  registry.add<"eye", eye>(kAllTypes);
  registry.add<"arange", arange<false>>(kNumbers);
  registry.add<"arange_tensor", arange_tensor<false>>(kNumbers, {.host_inputs = {0, 1, 2}});
  registry.add<"linspace", linspace>(kNumbers, {.host_inputs = {0, 1, 2}});
  registry.add<"logspace", logspace>(kNumbers, {.host_inputs = {0, 1, 2, 3}});
  registry.add<"range", arange<true>>(kNumbers);
  registry.add<"range_tensor", arange_tensor<true>>(kNumbers, {.host_inputs = {0, 1, 2}});
  registry.add<"sequence_mask_scalar", sequence_mask>(kNumbers);
});

}  // namespace
}  // namespace paddle_opencl::plugin
