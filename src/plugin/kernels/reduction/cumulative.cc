#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "compute/scan/products.formula.h"
#include "compute/scan/scan.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

View lines(const View& view, int64_t axis, bool flatten = false) {
  return flatten ? view.flat().around(0) : view.around(normalize_axis(axis, view.rank()));
}

void cumsum(const Context& ctx, In x, const Scalar& axis, bool flatten, bool exclusive, bool reverse, Out out) {
  const View from = lines(ctx.view(x), axis.to<int64_t>(), flatten);
  compute::running_sum(ctx, {.exclusive = exclusive, .reverse = reverse}, from,
                       ctx.output(out, x.dtype()).reshaped(from.shape));
}

void cumsum_grad(const Context& ctx, In x, In dout, const Scalar& axis, bool flatten, bool exclusive, bool reverse,
                 Out dx) {
  const View to = lines(ctx.output(dx, dout.dtype(), shape_of(x)), axis.to<int64_t>(), flatten);
  compute::running_sum(ctx, {.exclusive = exclusive, .reverse = !reverse}, ctx.view(dout).reshaped(to.shape), to);
}

void cumprod(const Context& ctx, In x, int axis, bool exclusive, bool reverse, Out out) {
  const View from = lines(ctx.view(x), axis);
  compute::running_product(ctx, {.exclusive = exclusive, .reverse = reverse}, from,
                           ctx.output(out, x.dtype()).reshaped(from.shape));
}

// products.formula says how zeros are treated.
void cumprod_grad(const Context& ctx, In x, In /*out*/, In dout, int axis, bool exclusive, bool reverse, Out dx) {
  const View from = lines(ctx.view(x), axis);
  const DType working = working_type(from.dtype);
  const Temporary zeros = ctx.temporary(DType::kInt32, from.shape);
  const Temporary usual = ctx.temporary(working, from.shape);
  const Temporary at_zero = ctx.temporary(working, from.shape);
  const auto with_formula = [&](compute::Formula real, compute::Formula complex, const compute::Operands& inputs,
                                const View& to) {
    compute::map(ctx, is_complex(working) ? complex : real, inputs, {to}, math_type(working));
  };
  with_formula("x => number(x == 0)", "complex z => number(~complex_nonzero(z))", {from}, zeros);
  compute::running_sum(ctx, {.exclusive = true, .reverse = reverse}, zeros, zeros);
  with_formula("x, zeros => where((x == 0) & (zeros == 0), 1, x)",
               "complex z, zeros => complex_of(z.re + number(~complex_nonzero(z) & (zeros == 0)), z.im)", {from, zeros},
               at_zero);
  for (const auto& [factors, sums] : {std::pair<View, View>(from, usual), {at_zero, at_zero}}) {
    compute::running_product(ctx, {.exclusive = exclusive, .reverse = reverse}, factors, sums);
    with_formula("dy, y => dy * y", "complex dy, complex y => complex_chain(dy, y)",
                 {ctx.view(dout).reshaped(from.shape), sums}, sums);
    compute::running_sum(ctx, {.exclusive = exclusive, .reverse = !reverse}, sums, sums);
  }
  compute::map(ctx,
               formulas::cumprod_grad{.x = from,
                                      .zeros_before = zeros,
                                      .later_sum = usual,
                                      .sum_without_zero = at_zero,
                                      .formula = is_complex(working) ? formulas::cumprod_grad::complex()
                                                                     : formulas::cumprod_grad::definition()},
               {.dx = ctx.output_like(dx, x)->reshaped(from.shape)}, math_type(working));
}

// Of equals the last counts, as does the last NaN.
template <Name Formula>
void running_extreme(const Context& ctx, In x, int axis, DataType dtype, Out out, Out indices) {
  const View from = lines(ctx.view(x), axis);
  compute::scan(ctx, {}, Formula.view(), {from, Operand::index_along(from.shape, 1)}, 1,
                {ctx.output(out, x.dtype()).reshaped(from.shape), ctx.output(indices, dtype).reshaped(from.shape)});
}

void running_extreme_grad(const Context& ctx, In x, In indices, In dout, int axis, DataType /*dtype*/, Out dx) {
  const View to = lines(ctx.zeros(dx, dout.dtype(), x), axis);
  compute::add_to_zeros(ctx, compute::select_along(ctx, to, 1, ctx.view(indices).reshaped(to.shape)),
                        ctx.view(dout).reshaped(to.shape));
}

void logcumsumexp(const Context& ctx, In x, int axis, bool flatten, bool exclusive, bool reverse, Out out) {
  const View from = lines(ctx.view(x), axis, flatten);
  compute::scan(ctx, {.exclusive = exclusive, .reverse = reverse}, "x => top, total = SUM_EXP(x, 1); log(total) + top",
                {from}, 1, {ctx.output(out, x.dtype()).reshaped(from.shape)});
}

void logcumsumexp_grad(const Context& ctx, In x, In out, In dout, int axis, bool flatten, bool exclusive, bool reverse,
                       Out dx) {
  const View from = lines(ctx.view(x), axis, flatten);
  compute::scan(ctx, {.exclusive = exclusive, .reverse = !reverse},
                formulas::logcumsumexp_grad{
                    .x = from, .y = ctx.view(out).reshaped(from.shape), .dy = ctx.view(dout).reshaped(from.shape)},
                1, {.dx = ctx.output_like(dx, x)->reshaped(from.shape)});
}

const KernelGroup kCumulativeKernels([](Registry& registry) {
  registry.add<"cumsum", cumsum>(kNumbers | kComplex);
  registry.add<"cumsum_grad", cumsum_grad>(kNumbers | kComplex);
  registry.add<"cummax", running_extreme<"x, long i => top, at = ARGMAX(x, -i); top, -at">>(kNumbers);
  registry.add<"cummax_grad", running_extreme_grad>(kNumbers);
  registry.add<"cummin", running_extreme<"x, long i => bottom, at = ARGMIN(x, -i); bottom, -at">>(kNumbers);
  registry.add<"cummin_grad", running_extreme_grad>(kNumbers);
  registry.add<"logcumsumexp", logcumsumexp>(kFloats);
  registry.add<"logcumsumexp_grad", logcumsumexp_grad>(kFloats);
  registry.add<"cumprod", cumprod>(kNumbers | kComplex);
  registry.add<"cumprod_grad", cumprod_grad>(kNumbers | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
