#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/from_formula.h"

namespace paddle_opencl::plugin {
namespace {

template <Name Op, class... Rest>
void add_test(Registry& registry) {
  registry.add<Op, apply<Op, Result::kBool, Rest...>>(kReals | kComplex);
}

void mark_close(const Context& ctx, In x, In y, const Scalar& rtol, const Scalar& atol, bool equal_nan,
                const View& to) {
  const View left = ctx.view(x);
  compute::Formula formula =
      "x, y, rtol, atol, nans => (x == y) | (isnan(x) & isnan(y) & (nans != 0)) |"
      "(isfinite(x) & isfinite(y) & (fabs(x - y) <= atol + rtol * fabs(y)))";
  if (is_complex(left.dtype)) {
    formula =
        "complex x, complex y, rtol, atol, nans => gap = complex_abs(complex_subtract(x, y));"
        "complex_equal(x, y) | (~complex_equal(x, x) & ~complex_equal(y, y) & (nans != 0)) |"
        "(isfinite(gap) & (gap <= atol + rtol * complex_abs(y)))";
  } else if (!is_float(left.dtype)) {
    formula =
        "x, y, float rtol, float atol, nans => CONVERT(float, abs_diff(x, y)) <= atol + rtol * fabs(CONVERT(float, y))";
  }
  compute::map(ctx, formula, {left, ctx.view(y), rtol.to<double>(), atol.to<double>(), equal_nan}, {to});
}

void isclose(const Context& ctx, In x, In y, const Scalar& rtol, const Scalar& atol, bool equal_nan, Out out) {
  mark_close(ctx, x, y, rtol, atol, equal_nan, ctx.output(out, DataType::BOOL));
}

void allclose(const Context& ctx, In x, In y, const Scalar& rtol, const Scalar& atol, bool equal_nan, Out out) {
  const Temporary close = ctx.temporary(DType::kBool, compute::broadcast_shapes(shape_of(x), shape_of(y)));
  mark_close(ctx, x, y, rtol, atol, equal_nan, close);
  compute::reduce(ctx, "close => least = MIN(close); least", {close.flat()}, compute::only_axis(0),
                  {.per_row = {ctx.output(out, DataType::BOOL).flat()}});
}

void equal_all(const Context& ctx, In x, In y, Out out) {
  const View to = ctx.output(out, DataType::BOOL).flat();
  if (x.dims() != y.dims()) {
    fill_with(ctx, to, false);
    return;
  }
  compute::reduce(ctx, "x, y => differs = MAX(number(x != y)); differs <= 0", {ctx.view(x).flat(), ctx.view(y).flat()},
                  compute::only_axis(0), {.per_row = {to}});
}

void is_empty(const Context& ctx, In x, Out out) { fill_with(ctx, ctx.output(out, DataType::BOOL), x.numel() == 0); }

const KernelGroup kCompareKernels([](Registry& registry) {
  add_test<"equal", In>(registry);
  add_test<"not_equal", In>(registry);
  add_test<"less_than", In>(registry);
  add_test<"less_equal", In>(registry);
  add_test<"greater_than", In>(registry);
  add_test<"greater_equal", In>(registry);
  add_test<"logical_and", In>(registry);
  add_test<"logical_or", In>(registry);
  add_test<"logical_xor", In>(registry);
  add_test<"logical_not">(registry);
  add_test<"isnan">(registry);
  add_test<"isinf">(registry);
  add_test<"isfinite">(registry);
  registry.add<"isclose", isclose>(kReals | kComplex);
  registry.add<"allclose", allclose>(kReals | kComplex);
  registry.add<"equal_all", equal_all>(kReals);
  registry.add<"is_empty", is_empty>(kAllTypes);
});

}  // namespace
}  // namespace paddle_opencl::plugin
