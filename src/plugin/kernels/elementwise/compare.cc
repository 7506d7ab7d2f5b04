#include "compute/map/map.h"
#include "compute/map/numbers.formula.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

void mark_close(const Context& ctx, In x, In y, const Scalar& rtol, const Scalar& atol, bool equal_nan,
                const View& to) {
  const View left = ctx.view(x);
  formulas::isclose call{
      .x = left, .y = ctx.view(y), .rtol = rtol.to<double>(), .atol = atol.to<double>(), .equal_nan = equal_nan};
  if (is_complex(left.dtype)) call.formula = formulas::isclose::complex();
  if (is_integral(left.dtype)) call.formula = formulas::isclose::integer();
  compute::map(ctx, call, {.close = to});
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
  registry.add<"isclose", isclose>(kReals | kComplex);
  registry.add<"allclose", allclose>(kReals | kComplex);
  registry.add<"equal_all", equal_all>(kReals);
  registry.add<"is_empty", is_empty>(kAllTypes);
});

}  // namespace
}  // namespace paddle_opencl::plugin
