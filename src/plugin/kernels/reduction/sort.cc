// Sorting, and counting equal values.

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/index/histogram.h"
#include "compute/index/indices.formula.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/ranking/unique.h"
#include "compute/scan/nonzero.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// The first `count` in sorted order. The sort is always stable.
void take_sorted(const Context& ctx, In x, int axis, bool descending, std::optional<int64_t> count, Out out,
                 Out indices) {
  const View from = ctx.view(x).with_rank(1);
  axis = normalize_axis(axis, from.rank());
  const int64_t length = from.empty() && count ? std::min(*count, from.shape[axis]) : count.value_or(from.shape[axis]);
  require(length >= 0 && length <= from.shape[axis], "k is {}, but axis {} of shape {} is shorter", length, axis,
          from.shape);
  const Dims shape = x.dims().size() == 0 ? Dims{} : from.sliced(axis, 0, length).shape;
  compute::take_first_in_order(ctx, from, axis, descending, ctx.output(out, x.dtype(), shape).with_rank(1),
                               ctx.output(indices, DataType::INT64, shape).with_rank(1));
}

void take_sorted_grad(const Context& ctx, In x, In indices, In dout, int axis, Out dx) {
  const View to = ctx.zeros(dx, dout.dtype(), x).with_rank(1);
  compute::scatter(ctx, compute::select_along(ctx, to, normalize_axis(axis, to.rank()), ctx.view(indices)),
                   ctx.view(dout), {.distinct = true});
}

void argsort(const Context& ctx, In x, int axis, bool descending, bool /*stable*/, Out out, Out indices) {
  take_sorted(ctx, x, axis, descending, std::nullopt, out, indices);
}

void argsort_grad(const Context& ctx, In indices, In x, In dout, int axis, bool /*descending*/, bool /*stable*/,
                  Out dx) {
  take_sorted_grad(ctx, x, indices, dout, axis, dx);
}

void topk(const Context& ctx, In x, const Scalar& k, int axis, bool largest, bool /*sorted*/, Out out, Out indices) {
  take_sorted(ctx, x, axis, largest, k.to<int64_t>(), out, indices);
}

void topk_grad(const Context& ctx, In x, In indices, In dout, const Scalar& /*k*/, int axis, bool /*largest*/,
               bool /*sorted*/, Out dx) {
  take_sorted_grad(ctx, x, indices, dout, axis, dx);
}

void searchsorted(const Context& ctx, In sorted, In values, bool narrow, bool right, Out out) {
  const View sequence = ctx.view(sorted);
  const View sought = ctx.view(values);
  DType common = sequence.dtype;
  if (sought.dtype != common) common = is_float(common) || is_float(sought.dtype) ? finest_float(ctx) : DType::kInt64;
  compute::search_sorted(ctx, compute::with_dtype(ctx, sequence, common), compute::with_dtype(ctx, sought, common),
                         right, ctx.output(out, narrow ? DataType::INT32 : DataType::INT64));
}

void unique(const Context& ctx, In x, bool wants_first, bool wants_inverse, bool wants_counts, Ints axes,
            DataType dtype, Out out, Out first, Out inverse, Out counts) {
  const View from = axes.empty() ? ctx.view(x).flat() : ctx.view(x).with_rank(1);
  const int axis = axes.empty() ? 0 : normalize_axis(axes[0], from.rank());
  const Temporary columns = compute::cloned(ctx, from.moved(axis, from.rank() - 1));
  const Dims sides = from.around(axis).shape;
  const compute::Distinct distinct =
      compute::distinct_columns(ctx, columns.reshaped({sides[0] * sides[2], sides[1]}), wants_inverse);
  const compute::Selection chosen = compute::select_block(ctx, from, axis, std::array<View, 1>{distinct.first});
  compute::gather(ctx, chosen, ctx.output(out, x.dtype(), chosen.shape()));
  const auto deliver = [&](bool wanted, const View& numbers, Out to) {
    if (wanted && to != nullptr) compute::cast(ctx, numbers, ctx.output(to, dtype, numbers.shape));
  };
  deliver(wants_first, distinct.first, first);
  deliver(wants_inverse, distinct.inverse, inverse);
  deliver(wants_counts, distinct.counts, counts);
}

void count_into(const Context& ctx, const View& bins, Maybe weights, const View& totals) {
  const Temporary converted = compute::with_dtype(ctx, weights ? ctx.view(*weights).flat() : totals, totals.dtype);
  require(!weights || converted.size() == bins.size(), "there are {} weights for {} values", converted.size(),
          bins.size());
  compute::histogram(ctx, compute::with_dtype(ctx, bins, DType::kInt64), weights ? Output(converted) : std::nullopt,
                     totals);
}

void bincount(const Context& ctx, In x, Maybe weights, const Scalar& least, Out out) {
  const View bins = ctx.view(x).flat();
  const Temporary needed =
      compute::reduced(ctx, "x => top = MAX(x), bottom = MIN(x); where(bottom < 0, bottom, larger(top, -1) + 1)",
                       {bins}, compute::only_axis(0), DType::kInt64, DType::kInt64);
  const int64_t size = ctx.read(needed);
  require(size >= 0 && least.to<int64_t>() >= 0, "values and minlength cannot be negative, but one is {}",
          std::min(size, least.to<int64_t>()));
  DataType dtype = DataType::INT64;
  if (weights) dtype = weights->dtype() == DataType::FLOAT32 ? DataType::FLOAT32 : DataType::FLOAT64;
  count_into(ctx, bins, weights, ctx.output(out, dtype, {std::max(size, least.to<int64_t>())}));
}

// An empty range means that of the data.
void histogram(const Context& ctx, In x, Maybe weights, int64_t count, float low, float high, bool density, Out out) {
  const View from = ctx.view(x).flat();
  require(low <= high, "min ({}) is above max ({})", low, high);
  const Temporary range = ctx.temporary(is_float(from.dtype) ? math_type(from.dtype) : DType::kInt64, {2, 1});
  compute::reduce(ctx,
                  formulas::histogram_range{.x = low < high ? from.sliced(0, 0, 0) : from, .low = low, .high = high},
                  compute::only_axis(0), {.low = range.at(0, 0), .high = range.at(0, 1)}, range.dtype);
  if (is_float(from.dtype) && !from.empty() && (low == high || !std::isfinite(high - low))) {
    const Temporary finite = compute::mapped(ctx, "low, high => number(isfinite(low) & isfinite(high))",
                                             {range.at(0, 0), range.at(0, 1)}, DType::kInt64);
    require(ctx.read(finite) != 0, "the range of the values is not finite; give a finite min and max");
  }
  const Temporary bins = compute::mapped(
      ctx, formulas::histogram_bin{.x = from, .low = range.at(0, 0), .high = range.at(0, 1), .bins = count},
      DType::kInt64, range.dtype);
  const Temporary totals = ctx.temporary(weights ? DType::kFloat32 : DType::kInt64, {count});
  count_into(ctx, bins, weights, totals);
  const View to = ctx.output(out, weights || density ? DataType::FLOAT32 : DataType::INT64, {count});
  if (!density || from.empty()) {
    compute::cast(ctx, totals, to);
    return;
  }
  compute::reduce(ctx, "x, low, high, n => all = SUM(x); x * n / (all * (high - low))",
                  {totals, range.at(0, 0), range.at(0, 1), count}, compute::only_axis(0), {.per_element = {to}},
                  to.dtype);
}

void unique_consecutive(const Context& ctx, In x, bool wants_inverse, bool wants_counts, Ints axes, DataType dtype,
                        Out out, Out inverse, Out counts) {
  const View from = axes.empty() ? ctx.view(x).flat() : ctx.view(x).with_rank(1);
  const int axis = axes.empty() ? 0 : normalize_axis(axes[0], from.rank());
  const View slices = from.around(axis);
  const int64_t length = slices.shape[1];
  // Where a run starts, and the end.
  const Temporary edges = ctx.temporary(DType::kBool, {length + 1});
  fill_with(ctx, edges, true);
  if (length > 1) {
    compute::reduce(ctx, "x, y => differs = MAX(number(x != y)); differs > 0",
                    {slices.sliced(1, 0, length - 1), slices.sliced(1, 1, length - 1)}, ~compute::only_axis(1),
                    {.per_row = {edges.sliced(0, 1, length - 1).around(0)}});
  }
  const Temporary bounds = compute::nonzero_positions(ctx, edges);
  const View starts = bounds.sliced(0, 0, bounds.size() - 1);
  const compute::Selection chosen = compute::select_block(ctx, from, axis, std::array{starts});
  compute::gather(ctx, chosen, ctx.output(out, x.dtype(), chosen.shape()));
  if (wants_inverse) {
    compute::scan(ctx, {}, "starts => count = SUM(starts); count - 1", {edges.sliced(0, 0, length)}, 0,
                  {ctx.output(inverse, dtype, {length})}, DType::kInt64);
  }
  if (wants_counts) {
    compute::map(ctx, "start, end => end - start", {starts, bounds.sliced(0, 1, starts.size())},
                 {ctx.output(counts, dtype, starts.shape)});
  }
}

const KernelGroup kSortKernels([](Registry& registry) {
  registry.add<"argsort", argsort>(kReals);
  registry.add<"argsort_grad", argsort_grad>(kReals);
  registry.add<"topk", topk>(kReals);
  registry.add<"topk_grad", topk_grad>(kReals);
  registry.add<"searchsorted", searchsorted>(kNumbers);
  registry.add<"unique", unique>(kReals);
  registry.add<"bincount", bincount>(kNumbers);
  registry.add<"histogram", histogram>(kNumbers);
  registry.add<"unique_consecutive", unique_consecutive>(kReals);
});

}  // namespace
}  // namespace paddle_opencl::plugin
