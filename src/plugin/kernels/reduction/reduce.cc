#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/reduce/statistics.formula.h"
#include "compute/reduce/sum_to.h"
#include "compute/scan/scan.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/reduction/rows.h"

namespace paddle_opencl::plugin {
namespace {

void sum(const Context& ctx, In x, const IntArray& axes, DataType dtype, bool /*keep*/, Out out) {
  const Rows rows(x, to_dims(axes));
  const View to = rows.one_each(ctx.output(out, dtype == DataType::UNDEFINED ? out->dtype() : dtype));
  // The elements take the result's dtype first. Loading them does that, unless a cast would lose more.
  const View given = ctx.view(x);
  const bool loads_well = to.dtype == math_type(to.dtype) && !is_complex(given.dtype);
  const Temporary from = compute::with_dtype(ctx, given, loads_well ? given.dtype : to.dtype);
  compute::reduce(ctx, "x => total = SUM(x); total", {from.parts()}, rows.axes, {.per_row = {to.parts()}},
                  math_type(to.dtype));
}

void sum_grad(const Context& ctx, In x, In dout, const IntArray& axes, bool /*keep*/, bool all, Out dx) {
  const Rows rows(x, to_dims(axes), all);
  compute::cast(ctx, rows.one_each(ctx.view(dout)), ctx.output(dx, x.dtype(), rows.shape));
}

// The mean of integers truncates.
void mean(const Context& ctx, In x, const IntArray& axes, bool /*keep*/, Out out) {
  const Rows rows(x, to_dims(axes));
  const View from = ctx.view(x).parts();
  const View to = rows.one_each(ctx.output(out, x.dtype())).parts();
  if (is_float(from.dtype)) {
    compute::reduce(ctx, "x, n => total = SUM(x); divided(total, n)", {from, rows.length()}, rows.axes,
                    {.per_row = {to}});
  } else {
    compute::reduce(ctx,
                    from.dtype == DType::kInt64 ? formulas::mean_of_longs::definition()
                                                : "x, n => total = SUM(x); quotient(total, n)",
                    {from, compute::row_length(rows.shape, rows.axes)}, rows.axes, {.per_row = {to}}, DType::kInt64);
  }
}

void mean_grad(const Context& ctx, In x, In dout, const IntArray& axes, bool /*keep*/, bool all, Out dx) {
  const Rows rows(x, to_dims(axes), all);
  compute::map(ctx, "dy, n => dy / n", {rows.one_each(ctx.view(dout)).parts(), rows.length()},
               {ctx.output(dx, dout.dtype(), rows.shape).parts()});
}

void mean_all(const Context& ctx, In x, Out out) { mean(ctx, x, {}, false, out); }

void mean_all_grad(const Context& ctx, In x, In dout, Out dx) { mean_grad(ctx, x, dout, {}, false, true, dx); }

template <Name Formula, class Axes>
void combined(const Context& ctx, In x, const Axes& axes, bool /*keep*/, bool all, Out out) {
  const Rows rows(x, to_dims(axes), all);
  const View to = ctx.output(out, x.dtype());
  if (!to.empty()) compute::reduce(ctx, Formula.view(), {ctx.view(x)}, rows.axes, {.per_row = {rows.one_each(to)}});
}

// The formula takes x and its row's result and gradient.
void row_gradient(const Context& ctx, compute::Formula formula, const Rows& rows, In x, In out, In dout, Out dx) {
  const View to = ctx.output(dx, dout.dtype(), rows.shape);
  if (to.empty()) return;
  const compute::Operands inputs{ctx.view(x), rows.one_each(ctx.view(out)), rows.one_each(ctx.view(dout))};
  compute::reduce(ctx, formula, inputs, rows.axes, {.per_element = {to}});
}

template <Name Formula, class Axes>
void combined_grad(const Context& ctx, In x, In out, In dout, const Axes& axes, bool /*keep*/, bool all, Out dx) {
  row_gradient(ctx, Formula.view(), Rows(x, to_dims(axes), all), x, out, dout, dx);
}

template <Name Formula, class Axes>
void extreme(const Context& ctx, In x, const Axes& axes, bool keep, Out out) {
  require(x.numel() > 0 || out->numel() == 0, "an empty axis of shape {} has no largest or smallest element",
          shape_of(x));
  combined<Formula>(ctx, x, axes, keep, false, out);
}

template <Name Formula>
void truth(const Context& ctx, In x, Longs axes, bool /*keep*/, Out out) {
  const Rows rows(x, to_dims(axes));
  const View given = ctx.view(x);
  compute::reduce(ctx, Formula.view(),
                  {compute::with_dtype(ctx, given, is_complex(given.dtype) ? DType::kBool : given.dtype)}, rows.axes,
                  {.per_row = {rows.one_each(ctx.output(out, DataType::BOOL))}});
}

// The first extreme element, or the first NaN.
template <Name Formula>
void position(const Context& ctx, In x, const Scalar& along, bool /*keep*/, bool flatten, DataType dtype, Out out) {
  const View to = ctx.output(out, dtype == DataType::UNDEFINED ? DataType::INT64 : dtype);
  if (to.empty()) return;
  const View from = flatten || x.dims().size() == 0 ? ctx.view(x).flat() : ctx.view(x);
  const int axis = flatten ? 0 : normalize_axis(along.to<int64_t>(), from.rank());
  require(from.shape[axis] > 0, "an empty axis of shape {} has no largest or smallest element", shape_of(x));
  compute::reduce(ctx, Formula.view(), {from, Operand::index_along(from.shape, axis)}, compute::only_axis(axis),
                  {.per_row = {to.reshaped(compute::reduced_shape(from.shape, compute::only_axis(axis)))}});
}

constexpr Name kLargest = "x => top = MAX(x); top";
constexpr Name kSmallest = "x => bottom = MIN(x); bottom";
constexpr Name kAmongTies =
    "x, y, dy => ties = SUM(number((x == y) | (x != x))); where((x == y) | (x != x), dy / ties, 0)";
constexpr Name kProduct = "x => product = PRODUCT(x); product";

constexpr Name kLogSumExp = "x => top, total = SUM_EXP(x, 1); log(total) + top";
// A softmax, which the rounded result would give less well.
constexpr Name kLogSumExpGrad = "x, y, dy => top, total = SUM_EXP(x, 1); dy * exp(x - top) / total";

// The order of axes that puts those of the rows last.
Dims rows_last(const Rows& rows) {
  Dims order;
  for (const bool in_row : {false, true}) {
    for (int axis = 0; axis < rows.shape.size(); ++axis) {
      if (rows.axes[axis] == in_row) order.push_back(axis);
    }
  }
  return order;
}

// The running products along rows, as [rows, length, 1]. Reductions have no complex product, but scans do.
Temporary running_products(const Context& ctx, In x, const Rows& rows, const compute::Scan& form) {
  const View from = ctx.view(x).permuted(rows_last(rows));
  const int64_t length = compute::row_length(rows.shape, rows.axes);
  Temporary products = ctx.temporary(from.dtype, {from.size() / length, length, 1});
  compute::copy(ctx, from, products.reshaped(from.shape));
  compute::running_product(ctx, form, products, products);
  return products;
}

void prod(const Context& ctx, In x, const IntArray& axes, bool keep, bool all, Out out) {
  if (!is_complex(dtype_of(x.dtype()))) return combined<kProduct>(ctx, x, axes, keep, all, out);
  const View to = ctx.output(out, x.dtype()).flat();
  if (x.numel() == 0) return compute::map(ctx, "one => complex_real(one)", {1.0}, {to}, math_type(to.dtype));
  const Temporary products = running_products(ctx, x, Rows(x, to_dims(axes), all), {.reverse = true});
  compute::copy(ctx, products.at(2, 0).at(1, 0), to);
}

void prod_grad(const Context& ctx, In x, In out, In dout, const IntArray& axes, bool /*keep*/, bool all, Out dx) {
  const Rows rows(x, to_dims(axes), all);
  if (!is_complex(dtype_of(dout.dtype())))
    return row_gradient(ctx, formulas::prod_grad::definition(), rows, x, out, dout, dx);
  const View to = ctx.output(dx, dout.dtype(), rows.shape).permuted(rows_last(rows));
  if (to.empty()) return;
  const Temporary before = running_products(ctx, x, rows, {.exclusive = true});
  const Temporary after = running_products(ctx, x, rows, {.exclusive = true, .reverse = true});
  const View dy = rows.one_each(ctx.view(dout)).permuted(rows_last(rows));
  compute::map(ctx, "complex dy, complex before, complex after => dy * conj(before * after)",
               {dy, before.reshaped(to.shape), after.reshaped(to.shape)}, {to});
}

void reduce_as(const Context& ctx, In x, In model, Out out) {
  const View to = ctx.output(out, out->dtype(), shape_of(model));
  compute::sum_to(ctx, compute::with_dtype(ctx, ctx.view(x), to.dtype), to);
}

void reduce_as_grad(const Context& ctx, In x, In /*model*/, In dout, Out dx) {
  const View to = ctx.output(dx, x.dtype(), shape_of(x));
  compute::cast(ctx, ctx.view(dout).broadcast_to(to.shape), to);
}

// 0 asks for the sum, 1 for the mean, and 2 for neither.
void identity_loss(const Context& ctx, In x, int reduction, Out out) {
  require(reduction >= 0 && reduction <= 2, "reduction must be 0, 1 or 2, not {}", reduction);
  if (reduction == 2) return ctx.assign(out, x);
  if (reduction == 0) {
    sum(ctx, x, {}, x.dtype(), false, out);
  } else {
    mean_all(ctx, x, out);
  }
}

void identity_loss_grad(const Context& ctx, In x, In dout, int reduction, Out dx) {
  if (reduction == 2) return ctx.assign(dx, dout);
  (reduction == 0 ? sum_grad : mean_grad)(ctx, x, dout, {}, false, true, dx);
}

const KernelGroup kReduceKernels([](Registry& registry) {
  using LongList = std::vector<int64_t>;
  using IntList = std::vector<int>;
  registry.add<"sum", sum>(kReals | kComplex);
  registry.add<"sum_grad", sum_grad>(kReals | kComplex);
  registry.add<"mean", mean>(kReals | kComplex);
  registry.add<"mean_grad", mean_grad>(kFloats | kComplex);
  registry.add<"mean_all", mean_all>(kFloats | kComplex);
  registry.add<"mean_all_grad", mean_all_grad>(kFloats | kComplex);
  registry.add<"max", extreme<kLargest, IntArray>>(kReals);
  registry.add<"max_grad", combined_grad<kAmongTies, IntArray>>(kReals);
  registry.add<"min", extreme<kSmallest, IntArray>>(kReals);
  registry.add<"min_grad", combined_grad<kAmongTies, IntArray>>(kReals);
  registry.add<"amax", extreme<kLargest, LongList>>(kReals);
  registry.add<"amax_grad", combined_grad<kAmongTies, LongList>>(kNumbers);
  registry.add<"amin", extreme<kSmallest, LongList>>(kReals);
  registry.add<"amin_grad", combined_grad<kAmongTies, LongList>>(kNumbers);
  registry.add<"prod", prod>(kNumbers | kComplex);
  registry.add<"prod_grad", prod_grad>(kNumbers | kComplex);
  registry.add<"logsumexp", combined<kLogSumExp, IntList>>(kFloats);
  registry.add<"logsumexp_grad", combined_grad<kLogSumExpGrad, IntList>>(kFloats);
  registry.add<"any", truth<"x => found = MAX(number(x != 0)); found > 0">>(kReals | kComplex);
  registry.add<"all", truth<"x => found = MAX(number(x == 0)); found <= 0">>(kReals | kComplex);
  registry.add<"argmax", position<"x, long i => top, first = ARGMAX(x, i); first">>(kNumbers);
  registry.add<"argmin", position<"x, long i => bottom, first = ARGMIN(x, i); first">>(kNumbers);
  registry.add<"reduce_as", reduce_as>(kReals | kComplex);
  registry.add<"reduce_as_grad", reduce_as_grad>(kReals | kComplex);
  registry.add<"identity_loss", identity_loss>(kFloats);
  registry.add<"identity_loss_grad", identity_loss_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
