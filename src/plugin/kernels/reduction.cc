#include "compute/map/cast.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plugin/kernels/groups.h"

namespace paddle_opencl::plugin {
namespace {

// The rows of a tensor along some of its axes. No axes means all.
struct Rows {
  Dims shape;
  compute::AxisSet axes;

  Rows(const DenseTensor& x, const std::vector<int64_t>& listed, bool all = false) : shape(shape_of(x)) {
    for (const int64_t axis : listed) axes.set(compute::normalize_axis(axis, shape.size()));
    if (all || listed.empty()) axes = compute::axes_from(0, shape.size());
  }

  double length() const { return static_cast<double>(compute::row_length(shape, axes)); }
  // A tensor with one value for each row, whether or not Paddle kept the axes.
  View one_each(const View& view) const { return view.reshaped(compute::reduced_shape(shape, axes)); }
};

void sum(const Context& ctx, const DenseTensor& x, const IntArray& axes, DataType dtype, bool /*keep*/,
         DenseTensor* out) {
  const Rows rows(x, axes.GetData());
  const View to = rows.one_each(ctx.output(out, dtype == DataType::UNDEFINED ? out->dtype() : dtype));
  // The elements take the result's dtype first. Loading them does that, unless a cast would lose more.
  compute::Temporary from{ctx.view(x), nullptr};
  if (from.dtype != to.dtype && to.dtype != math_type(to.dtype)) {
    from = ctx.temporary(to.dtype, from.shape);
    compute::cast(ctx, ctx.view(x), from);
  }
  compute::reduce(ctx, "x => total = SUM(x); total", {from.parts()}, rows.axes, {.per_row = {to.parts()}},
                  math_type(to.dtype));
}

void sum_grad(const Context& ctx, const DenseTensor& x, const DenseTensor& dout, const IntArray& axes, bool /*keep*/,
              bool all, DenseTensor* dx) {
  const Rows rows(x, axes.GetData(), all);
  compute::cast(ctx, rows.one_each(ctx.view(dout)), ctx.output(dx, x.dtype(), rows.shape));
}

void mean(const Context& ctx, const DenseTensor& x, const IntArray& axes, bool /*keep*/, DenseTensor* out) {
  const Rows rows(x, axes.GetData());
  compute::reduce(ctx, "x, n => total = SUM(x); total / n", {ctx.view(x), rows.length()}, rows.axes,
                  {.per_row = {rows.one_each(ctx.output(out, x.dtype()))}});
}

void mean_grad(const Context& ctx, const DenseTensor& x, const DenseTensor& dout, const IntArray& axes, bool /*keep*/,
               bool all, DenseTensor* dx) {
  const Rows rows(x, axes.GetData(), all);
  compute::map(ctx, "dy, n => dy / n", {rows.one_each(ctx.view(dout)), rows.length()},
               {ctx.output(dx, dout.dtype(), rows.shape)});
}

void mean_all(const Context& ctx, const DenseTensor& x, DenseTensor* out) { mean(ctx, x, {}, false, out); }

void mean_all_grad(const Context& ctx, const DenseTensor& x, const DenseTensor& dout, DenseTensor* dx) {
  mean_grad(ctx, x, dout, {}, false, true, dx);
}

template <Name Formula>
void extreme(const Context& ctx, const DenseTensor& x, const IntArray& axes, bool /*keep*/, DenseTensor* out) {
  const Rows rows(x, axes.GetData());
  if (x.numel() == 0 && out->numel() == 0) {
    ctx.output(out, x.dtype());
    return;
  }
  require(rows.length() > 0, "an empty axis of shape {} has no largest or smallest element", rows.shape);
  compute::reduce(ctx, Formula.view(), {ctx.view(x)}, rows.axes,
                  {.per_row = {rows.one_each(ctx.output(out, x.dtype()))}});
}

template <Name Formula>
void truth(const Context& ctx, const DenseTensor& x, const std::vector<int64_t>& axes, bool /*keep*/,
           DenseTensor* out) {
  const Rows rows(x, axes);
  compute::reduce(ctx, Formula.view(), {ctx.view(x)}, rows.axes,
                  {.per_row = {rows.one_each(ctx.output(out, DataType::BOOL))}});
}

// The first extreme element, or the first NaN.
template <Name Formula>
void position(const Context& ctx, const DenseTensor& x, const Scalar& along, bool /*keep*/, bool flatten,
              DataType dtype, DenseTensor* out) {
  const View to = ctx.output(out, dtype == DataType::UNDEFINED ? DataType::INT64 : dtype);
  if (to.empty()) return;
  const View from = flatten || x.dims().size() == 0 ? ctx.view(x).reshaped({x.numel()}) : ctx.view(x);
  const int axis = flatten ? 0 : compute::normalize_axis(along.to<int64_t>(), from.rank());
  require(from.shape[axis] > 0, "an empty axis of shape {} has no largest or smallest element", shape_of(x));
  compute::reduce(ctx, Formula.view(), {from, Operand::index_along(from.shape, axis)}, compute::only_axis(axis),
                  {.per_row = {to.reshaped(compute::reduced_shape(from.shape, compute::only_axis(axis)))}});
}

}  // namespace

void add_reduction_kernels(Registry& registry) {
  registry.add<"sum", sum>(kReals | kComplex);
  registry.add<"sum_grad", sum_grad>(kReals | kComplex);
  registry.add<"mean", mean>(kFloats);
  registry.add<"mean_grad", mean_grad>(kFloats);
  registry.add<"mean_all", mean_all>(kFloats);
  registry.add<"mean_all_grad", mean_all_grad>(kFloats);
  registry.add<"max", extreme<"x => top = MAX(x); top">>(kIntegers | kFloats);
  registry.add<"min", extreme<"x => bottom = MIN(x); bottom">>(kIntegers | kFloats);
  registry.add<"any", truth<"x => found = MAX(where(x != 0, 1, 0)); found > 0">>(kReals);
  registry.add<"all", truth<"x => found = MAX(where(x == 0, 1, 0)); found <= 0">>(kReals);
  registry.add<"argmax", position<"x, long i => top = MAX(x);"
                                  "long first = MIN(CONVERT(long, (x == top) | (x != x)) ? i : LONG_MAX); first">>(
      kIntegers | kFloats);
  registry.add<"argmin", position<"x, long i => bottom = MIN(x);"
                                  "long first = MIN(CONVERT(long, (x == bottom) | (x != x)) ? i : LONG_MAX); first">>(
      kIntegers | kFloats);
}

}  // namespace paddle_opencl::plugin
