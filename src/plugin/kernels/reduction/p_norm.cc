// Vector norms, and scaling by them.

#include <cmath>

#include "compute/copy/copy.h"
#include "compute/core/batching.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/normalization/vector_norm.formula.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/reduction/rows.h"
#include "plugin/kernels/sparse/selected_rows.h"

namespace paddle_opencl::plugin {
namespace {

compute::Formula norm_formula(double order) {
  if (order == 0) return "x, p => count = SUM(number(x != 0)); count";
  if (order == 1) return "x, p => total = SUM(fabs(x)); total";
  if (order == 2) return "x, p => total = SUM(x * x); square_root(total)";
  if (order == INFINITY) return "x, p => top = MAX(fabs(x)); larger(top, 0)";
  if (order == -INFINITY) return "x, p => bottom = MIN(fabs(x)); bottom";
  return "x, p => total = SUM(power(fabs(x), p)); power(total, 1 / p)";
}

compute::Formula norm_grad_formula(double order) {
  if (order == 0) return "x, y, dy, p => 0";
  if (order == 1) return "x, y, dy, p => dy * sign(x)";
  if (order == 2) return "x, y, dy, p => where(x == 0, 0, dy * x / y)";
  if (std::isinf(order))
    return "x, y, dy, p => ties = SUM(number(fabs(x) == y)); where(fabs(x) == y, dy * sign(x) / ties, 0)";
  return "x, y, dy, p => where(x == 0, 0, dy * sign(x) * power(fabs(x) / y, p - 1))";
}

// Paddle's epsilon only keeps its gradient from dividing by zero, which this one never does.
void p_norm(const Context& ctx, In x, float order, int axis, float /*epsilon*/, bool /*keep*/, bool whole, Out out) {
  const Rows rows(x, {axis}, whole);
  compute::reduce(ctx, norm_formula(order), {ctx.view(x), order}, rows.axes,
                  {.per_row = {rows.one_each(ctx.output(out, x.dtype()))}});
}

void p_norm_grad(const Context& ctx, In x, In out, In dout, float order, int axis, float /*epsilon*/, bool /*keep*/,
                 bool whole, Out dx) {
  const Rows rows(x, {axis}, whole);
  compute::reduce(ctx, norm_grad_formula(order),
                  {ctx.view(x), rows.one_each(ctx.view(out)), rows.one_each(ctx.view(dout)), order}, rows.axes,
                  {.per_element = {ctx.output_like(dx, x)}});
}

void normalize(const Context& ctx, In x, int axis, float epsilon, bool is_test, Out out, Out norm) {
  const Rows rows(x, {axis});
  const Output lengths = is_test || norm == nullptr ? std::nullopt : Output(rows.one_each(ctx.output(norm, x.dtype())));
  compute::reduce(ctx, "x, epsilon => total = SUM(x * x); norm = sqrt(total + epsilon); x / norm, norm",
                  {ctx.view(x), epsilon}, rows.axes, {.per_element = {ctx.output_like(out, x)}, .per_row = {lengths}});
}

void normalize_grad(const Context& ctx, In x, In /*norm*/, In dout, int axis, float epsilon, bool /*is_test*/, Out dx) {
  compute::reduce(ctx, formulas::l2_normalize_grad{.x = ctx.view(x), .dy = ctx.view(dout), .epsilon = epsilon},
                  Rows(x, {axis}).axes, {.dx = ctx.output_like(dx, x)});
}

// Clipping by the global norm calls it for each gradient.
void squared_l2_norm(const Context& ctx, In x, Out out) {
  compute::reduce(compute::Batching(ctx), "x => total = SUM(x * x); total", {ctx.view(x).flat()}, compute::only_axis(0),
                  {.per_row = {ctx.output(out, x.dtype()).flat()}});
}

void squared_l2_norm_grad(const Context& ctx, In x, In dout, Out dx) {
  compute::map(ctx, "x, dy => 2 * x * dy", {ctx.view(x), ctx.view(dout).reshaped({})}, {ctx.output_like(dx, x)});
}

void clip_by_norm(const Context& ctx, In x, float limit, Out out) {
  compute::reduce(ctx, formulas::clip_by_norm{.x = ctx.view(x), .max_norm = limit}, Rows(x, {}).axes,
                  {.y = ctx.output_like(out, x)});
}

// Each slice along the axis is clipped by its own norm.
void renorm(const Context& ctx, In x, float order, int axis, float limit, Out out) {
  compute::reduce(ctx, formulas::renorm{.x = ctx.view(x), .p = order, .max_norm = limit}, ~Rows(x, {axis}).axes,
                  {.y = ctx.output_like(out, x)});
}

void renorm_grad(const Context& ctx, In x, In dout, float order, int axis, float limit, Out dx) {
  compute::reduce(ctx, formulas::renorm_grad{.x = ctx.view(x), .dy = ctx.view(dout), .p = order, .max_norm = limit},
                  ~Rows(x, {axis}).axes, {.dx = ctx.output_like(dx, x)});
}

Temporary difference(const Context& ctx, In x, In y) {
  return compute::mapped(ctx, compute::elementwise("subtract").formula(), {ctx.view(x), ctx.view(y)},
                         math_type(dtype_of(x.dtype())));
}

void dist(const Context& ctx, In x, In y, float order, Out out) {
  const View to = ctx.output(out, x.dtype());
  if (x.numel() == 0 || y.numel() == 0) return compute::zero(ctx, to);
  compute::reduce(ctx, norm_formula(order), {difference(ctx, x, y).flat(), order}, compute::only_axis(0),
                  {.per_row = {to.flat()}});
}

// The norm is taken again, as a narrow result has rounded it.
void dist_grad(const Context& ctx, In x, In y, In /*out*/, In dout, float order, Out dx, Out dy) {
  const Temporary gaps = difference(ctx, x, y), norm = ctx.temporary(gaps.dtype, {1});
  compute::reduce(ctx, norm_formula(order), {gaps.flat(), order}, compute::only_axis(0), {.per_row = {norm}});
  compute::reduce(ctx, norm_grad_formula(order), {gaps.flat(), norm, ctx.view(dout).flat(), order},
                  compute::only_axis(0), {.per_element = {gaps.flat()}});
  if (const Output to = ctx.output_like(dx, x)) compute::sum_to(ctx, gaps, *to);
  if (const Output to = ctx.output_like(dy, y))
    compute::sum_to(ctx, compute::elementwise("subtract").gradient(DType::kFloat32, 1), {gaps}, *to);
}

// Of complex numbers it is a complex number too, with no imaginary part.
void frobenius_norm(const Context& ctx, In x, const IntArray& axes, bool /*keep*/, bool all, Out out) {
  const Rows rows(x, to_dims(axes), all);
  const View to = rows.one_each(ctx.output(out, x.dtype()));
  if (is_complex(to.dtype)) compute::zero(ctx, to);
  compute::reduce(ctx, norm_formula(2), {ctx.view(x).parts(), 2.0}, rows.axes | compute::only_axis(to.rank()),
                  {.per_row = {is_complex(to.dtype) ? to.real().unsqueezed(to.rank()) : to}});
}

void frobenius_norm_grad(const Context& ctx, In x, In out, In dout, const IntArray& axes, bool /*keep*/, bool all,
                         Out dx) {
  const Rows rows(x, to_dims(axes), all);
  const auto by_row = [&](In tensor) {
    const View each = rows.one_each(ctx.view(tensor));
    return is_complex(each.dtype) ? each.real().unsqueezed(each.rank()) : each;
  };
  compute::map(ctx, norm_grad_formula(2), {ctx.view(x).parts(), by_row(out), by_row(dout), 2.0},
               {ctx.output_like(dx, x)->parts()});
}

const KernelGroup kPNormKernels([](Registry& registry) {
  registry.add<"p_norm", p_norm>(kFloats);
  registry.add<"p_norm_grad", p_norm_grad>(kFloats);
  registry.add<"norm", normalize>(kFloats);
  registry.add<"norm_grad", normalize_grad>(kFloats);
  registry.add<"squared_l2_norm", squared_l2_norm>(kFloats);
  registry.add<"squared_l2_norm_grad", squared_l2_norm_grad>(kFloats);
  registry.add<"clip_by_norm", clip_by_norm>(kFloats);
  registry.add<"clip_by_norm_sr", on_values<true, clip_by_norm, float>>(kFloats);
  registry.add<"renorm", renorm>(kFloats);
  registry.add<"renorm_grad", renorm_grad>(kFloats);
  registry.add<"dist", dist>(kFloats);
  registry.add<"dist_grad", dist_grad>(kFloats);
  registry.add<"frobenius_norm", frobenius_norm>(kFloats | kComplex);
  registry.add<"frobenius_norm_grad", frobenius_norm_grad>(kFloats | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
