// One element of each row, chosen by its place in the order.

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/ranking/order.formula.h"
#include "compute/scan/scan.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/reduction/rows.h"

namespace paddle_opencl::plugin {
namespace {

using compute::only_axis;
using compute::take_along_last;

// As [before, after, along the axis].
View rows_along(const View& view, int64_t axis, bool flatten = false) {
  const View whole = flatten ? view.flat() : view.with_rank(1);
  return whole.around(flatten ? 0 : normalize_axis(axis, whole.rank())).swapped(1, 2);
}

View filled_rows(const Context& ctx, In x, int64_t axis, bool flatten = false) {
  const View rows = rows_along(ctx.view(x), axis, flatten);
  require(rows.shape[2] > 0 || rows.shape[0] * rows.shape[1] == 0, "an empty axis of shape {} has no element to choose",
          shape_of(x));
  return rows;
}

void deliver(const Context& ctx, const View& rows, const View& chosen, Out out, Out indices) {
  compute::gather(ctx, compute::select_along(ctx, rows, 2, chosen),
                  ctx.output(out, paddle_type(rows.dtype)).reshaped(chosen.shape));
  compute::copy(ctx, chosen, ctx.output(indices, DataType::INT64).reshaped(chosen.shape));
}

void to_chosen(const Context& ctx, In x, In indices, In dout, int64_t axis, Out dx) {
  const View rows = rows_along(ctx.zeros(dx, dout.dtype(), x), axis);
  if (rows.empty()) return;
  const Dims shape{rows.shape[0], rows.shape[1], 1};
  compute::scatter(ctx, compute::select_along(ctx, rows, 2, ctx.view(indices).reshaped(shape)),
                   ctx.view(dout).reshaped(shape), {.distinct = true});
}

void kthvalue(const Context& ctx, In x, int64_t k, int axis, bool /*keep*/, Out out, Out indices) {
  const View rows = filled_rows(ctx, x, axis);
  require(k >= 1 && k <= rows.shape[2], "k is {}, but the axis has {} elements", k, rows.shape[2]);
  deliver(ctx, rows, compute::first_in_order(ctx, rows, 2, false, k).sliced(2, k - 1, 1), out, indices);
}

void kthvalue_grad(const Context& ctx, In x, In indices, In dout, int64_t /*k*/, int axis, bool /*keep*/, Out dx) {
  to_chosen(ctx, x, indices, dout, axis, dx);
}

// The smallest of the most frequent values, where it last stands.
void mode(const Context& ctx, In x, int axis, bool /*keep*/, Out out, Out indices) {
  const View rows = filled_rows(ctx, x, axis);
  const Temporary order = compute::argsort(ctx, rows, 2), sorted = take_along_last(ctx, rows, order);
  const Temporary starts = ctx.temporary(DType::kInt64, rows.shape),
                  end = ctx.temporary(DType::kInt64, {rows.shape[0], rows.shape[1], 1});
  if (!rows.empty()) {
    const auto from = [&](const View& view, int64_t first) { return view.sliced(2, first, rows.shape[2] - 1); };
    const Operand place = Operand::index_along(rows.shape, 2);
    compute::zero(ctx, starts);
    compute::map(ctx, "x, y => number(x != y)", {from(sorted, 0), from(sorted, 1)}, {from(starts, 1)});
    compute::scan(ctx, {}, "is_new, i => start = MAX(is_new * i); start", {starts, place}, 2, {starts});
    compute::reduce(ctx, "start, long i => top, first = ARGMAX(i - start, i); first", {starts, place}, only_axis(2),
                    {.per_row = {end}});
  }
  deliver(ctx, rows, take_along_last(ctx, order, end), out, indices);
}

void mode_grad(const Context& ctx, In x, In indices, In dout, int axis, bool /*keep*/, Out dx) {
  to_chosen(ctx, x, indices, dout, axis, dx);
}

template <Name Formula>
void extreme_with_index(const Context& ctx, In x, const Scalar& axis, bool /*keep*/, bool flatten, Out out,
                        Out indices) {
  const View rows = filled_rows(ctx, x, axis.to<int64_t>(), flatten);
  const Dims shape{rows.shape[0], rows.shape[1], 1};
  compute::reduce(
      ctx, Formula.view(), {rows, Operand::index_along(rows.shape, 2)}, only_axis(2),
      {.per_row = {ctx.output(out, x.dtype()).reshaped(shape), ctx.output(indices, DataType::INT64).reshaped(shape)}});
}

void extreme_with_index_grad(const Context& ctx, In x, In /*out*/, In indices, In dout, const Scalar& axis,
                             bool /*keep*/, Out dx) {
  to_chosen(ctx, x, indices, dout, axis.to<int64_t>(), dx);
}

// A tensor with the axes of its rows last, in the order given, which is how Paddle counts positions in them.
struct MedianRows {
  Dims order, matrix;

  MedianRows(In x, const IntArray& axes) {
    const Rows rows(x, to_dims(axes));
    int64_t count = 1;
    for (int axis = 0; axis < rows.shape.size(); ++axis) {
      if (!rows.axes[axis]) count *= rows.shape[axis];
      if (!rows.axes[axis] || axes.size() == 0) order.push_back(axis);
    }
    for (const int64_t axis : rows.shape.empty() ? Dims{} : to_dims(axes))
      order.push_back(normalize_axis(axis, rows.shape.size()));
    require(order.size() == rows.shape.size(), "an axis repeats in {}", axes.GetData());
    matrix = {count, compute::row_length(rows.shape, rows.axes)};
  }

  Temporary of(const Context& ctx, In x) const {
    const View moved = ctx.view(x).permuted(order);
    const Temporary dense = moved.dense() ? Temporary{moved, nullptr} : compute::cloned(ctx, moved);
    return {dense.reshaped(matrix), dense.owner};
  }
};

// "avg" takes the mean of the two middle elements, and "min" the lower. NaNs sort last: they are left out, or else the
// first of them is the result. A row with nothing to take gives NaN, at -1.
template <bool SkipsNan>
void median(const Context& ctx, In x, const IntArray& axes, bool /*keep*/, Text mode, Out out, Out indices) {
  require(mode == "avg" || mode == "min", "mode must be 'avg' or 'min', not '{}'", mode);
  const Temporary rows = MedianRows(x, axes).of(ctx, x);
  const View to = ctx.output(out, x.dtype()), found = ctx.output(indices, DataType::INT64);
  if (rows.empty()) {
    fill_with(ctx, to, is_float(to.dtype) ? NAN : 0);
    return compute::zero(ctx, found);
  }
  const Temporary middle = ctx.temporary(DType::kInt64, {rows.shape[0], 2});
  compute::reduce(
      ctx, formulas::median_places{.x = rows, .n = rows.shape[1], .skips_nan = SkipsNan, .averages = mode == "avg"},
      only_axis(1), {.low = middle.sliced(1, 0, 1), .high = middle.sliced(1, 1, 1)});
  const Temporary chosen = take_along_last(ctx, compute::argsort(ctx, rows, 1), middle),
                  pair = take_along_last(ctx, rows, chosen);
  // The sum may overflow, so each is halved first. The mean of integers truncates.
  compute::map(ctx,
               is_float(to.dtype)
                   ? "a, b => where(a == b, a, a / 2 + b / 2)"
                   : "a, b => low = (a >> 1) + (b >> 1) + (a & b & 1); low + where(low < 0, (a ^ b) & 1, 0)",
               {pair.at(1, 0), pair.at(1, 1)}, {to.flat()});
  const int64_t wanted = found.size() / rows.shape[0];
  compute::map(ctx, "x, long at, long skips => ((CONVERT(long, number(x != x)) & skips) != 0) ? -1 : at",
               {pair.sliced(1, 0, wanted), chosen.sliced(1, 0, wanted), SkipsNan},
               {found.reshaped({rows.shape[0], wanted})});
}

void median_grad(const Context& ctx, In x, In out, In indices, In dout, const IntArray& axes, bool /*keep*/,
                 Text /*mode*/, Out dx) {
  const MedianRows layout(x, axes);
  const View to = ctx.output_like(dx, x)->permuted(layout.order);
  if (to.empty()) return;
  const Temporary rows = layout.of(ctx, x), gradient = ctx.temporary(rows.dtype, rows.shape);
  const View found = ctx.view(indices).reshaped({rows.shape[0], indices.numel() / rows.shape[0]});
  compute::reduce(ctx,
                  formulas::median_grad{.x = rows,
                                        .median = ctx.view(out).flat().unsqueezed(1),
                                        .dy = ctx.view(dout).flat().unsqueezed(1),
                                        .i = Operand::index_along(rows.shape, 1),
                                        .low = found.sliced(1, 0, 1),
                                        .high = found.sliced(1, found.shape[1] - 1, 1)},
                  only_axis(1), {.dx = gradient});
  compute::copy(ctx, gradient.reshaped(to.shape), to);
}

const KernelGroup kMedianKernels([](Registry& registry) {
  registry.add<"kthvalue", kthvalue>(kNumbers);
  registry.add<"kthvalue_grad", kthvalue_grad>(kNumbers);
  registry.add<"mode", mode>(kNumbers);
  registry.add<"mode_grad", mode_grad>(kNumbers);
  registry.add<"median", median<false>>(kNumbers);
  registry.add<"median_grad", median_grad>(kNumbers);
  registry.add<"nanmedian", median<true>>(kNumbers);
  registry.add<"nanmedian_grad", median_grad>(kNumbers);
  registry.add<"max_with_index", extreme_with_index<"x, long i => top, first = ARGMAX(x, i); top, first">>(kNumbers);
  registry.add<"max_with_index_grad", extreme_with_index_grad>(kNumbers);
  registry.add<"min_with_index", extreme_with_index<"x, long i => bottom, first = ARGMIN(x, i); bottom, first">>(
      kNumbers);
  registry.add<"min_with_index_grad", extreme_with_index_grad>(kNumbers);
});

}  // namespace
}  // namespace paddle_opencl::plugin
