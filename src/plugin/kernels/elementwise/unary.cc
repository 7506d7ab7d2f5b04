// The elementwise kernels of one tensor that need more than their row in the table.

#include <cmath>

#include "compute/copy/copy.h"
#include "compute/map/numbers.formula.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/apply.h"
#include "plugin/kernels/sparse/selected_rows.h"

namespace paddle_opencl::plugin {
namespace {

// A complex attribute as two operands.
std::pair<double, double> parts_of(const Scalar& value) {
  const auto number = value.to<phi::dtype::complex<double>>();
  return {number.real, number.imag};
}

void scale(const Context& ctx, In x, const Scalar& factor, const Scalar& bias, bool bias_after, Out out) {
  const View from = ctx.view(x);
  const View to = ctx.output(out, x.dtype(), from.shape);
  if (!is_complex(from.dtype)) {
    compute::map(
        ctx, bias_after ? compute::elementwise("scale").formula() : compute::elementwise("scale_after_bias").formula(),
        {from, number(factor, x.dtype()), number(bias, x.dtype())}, {to});
    return;
  }
  const auto [a, b] = parts_of(factor);
  const auto [c, d] = parts_of(bias);
  compute::map(ctx,
               bias_after ? "complex z, a, b, c, d => z * complex_of(a, b) + complex_of(c, d)"
                          : "complex z, a, b, c, d => (z + complex_of(c, d)) * complex_of(a, b)",
               {from, a, b, c, d}, {to});
}

void clip(const Context& ctx, In x, const Scalar& low, const Scalar& high, Out out) {
  const auto [least, most] = std::pair(low.to<double>(), high.to<double>());
  require(!(least > most), "min ({}) is above max ({})", least, most);
  apply<"clip", const Scalar&, const Scalar&>(ctx, x, low, high, out);
}

// The usual exponents are many times faster than pow().
compute::Formula power_formula(DType dtype, double exponent) {
  if (exponent == 2) return "x, y => x * x";
  if (exponent == 3) return "x, y => x * x * x";
  return exponent == 0.5 && is_float(dtype) ? "x, y => square_root(x)" : "x, y => power(x, y)";
}

void to_power(const Context& ctx, In x, const Scalar& exponent, Out out) {
  const View from = ctx.view(x);
  const View to = ctx.output(out, x.dtype(), from.shape);
  const auto [real, imaginary] = parts_of(exponent);
  if (is_complex(from.dtype)) {
    compute::map(ctx, "complex z, a, b => complex_power(z, complex_of(a, b))", {from, real, imaginary}, {to});
    return;
  }
  require(is_float(from.dtype) || real >= 0, "integers cannot be raised to the negative power {}", real);
  compute::map(ctx, power_formula(from.dtype, real), {from, number(exponent, x.dtype())}, {to});
}

void to_power_grad(const Context& ctx, In x, In dout, const Scalar& exponent, Out dx) {
  const View dy = ctx.view(dout);
  const auto [real, imaginary] = parts_of(exponent);
  if (is_complex(dy.dtype)) {
    compute::map(ctx, "complex z, complex dy, a, b => dy * conj(complex_of(a, b) * power(z, complex_of(a - 1, b)))",
                 {ctx.view(x), dy, real, imaginary}, {ctx.output_like(dx, x)});
    return;
  }

  compute::map(ctx, real == 2 ? "d, x, y => 2 * d * x" : elementwise("elementwise_pow").gradient(dy.dtype),
               {dy, ctx.view(x), number(exponent, x.dtype())}, {ctx.output_like(dx, x)});
}

void round_to(const Context& ctx, In x, int decimals, Out out) {
  const View from = ctx.view(x).parts();
  const View to = ctx.output(out, x.dtype()).parts();
  const double unit = std::pow(10.0, std::abs(decimals));
  if (is_float(from.dtype)) {
    compute::map(ctx,
                 decimals >= 0 ? "x, unit => where(isinf(x * unit), x, divided(rint(x * unit), unit))"
                               : "x, unit => rint(divided(x, unit)) * unit",
                 {from, unit}, {to});
    return;
  }
  compute::map(
      ctx,
      formulas::round_to_multiple{.x = from, .unit = decimals >= 0 ? 1 : static_cast<int64_t>(std::min(unit, 1e18))},
      {.rounded = to}, DType::kInt64);
}

void gelu(const Context& ctx, In x, bool approximate, Out out) {
  (approximate ? apply<"gelu_tanh"> : apply<"gelu">)(ctx, x, out);
}

void gelu_grad(const Context& ctx, In x, In dout, bool approximate, Out dx) {
  (approximate ? apply_grad<"gelu_tanh", In> : apply_grad<"gelu", In>)(ctx, x, dout, dx);
}

// Shaped to broadcast against x.
View slopes_for(In x, const View& slopes, Text format, Text mode) {
  Dims shape = shape_of(x);
  const int channel = format.ends_with('C') ? shape.size() - 1 : 1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (mode == "element" ? axis == 0 : mode == "all" || axis != channel) shape[axis] = 1;
  }
  return slopes.reshaped(shape);
}

void prelu(const Context& ctx, In x, In slopes, Text format, Text mode, Out out) {
  compute::map(ctx, compute::elementwise("leaky_relu").formula(),
               {ctx.view(x), slopes_for(x, ctx.view(slopes), format, mode)}, {ctx.output_like(out, x)});
}

void prelu_grad(const Context& ctx, In x, In slopes, In dout, Text format, Text mode, Out dx, Out dslopes) {
  if (const Output to = ctx.output_like(dslopes, slopes)) {
    compute::sum_to(ctx, "dy, x => where(x > 0, 0, dy * x)", {ctx.view(dout), ctx.view(x)},
                    slopes_for(x, *to, format, mode));
  }
  compute::map(ctx, compute::elementwise("leaky_relu").gradient(),
               {ctx.view(x), ctx.view(dout), slopes_for(x, ctx.view(slopes), format, mode)}, {ctx.output_like(dx, x)});
}

void bitwise_not(const Context& ctx, In x, Out out) {
  compute::map(ctx, x.dtype() == DataType::BOOL ? "x => x == 0" : "x => ~x", {ctx.view(x)}, {ctx.output_like(out, x)});
}

template <View (View::*Part)() const>
void part(const Context& ctx, In z, Out out) {
  compute::copy(ctx, (ctx.view(z).*Part)(), ctx.output(out, wide_type(z.dtype())));
}

template <View (View::*Part)() const>
void part_grad(const Context& ctx, In dout, Out dz) {
  const View from = ctx.view(dout);
  compute::copy(ctx, from, (ctx.zeros(dz, paddle_type(complex_type(from.dtype)), dout).*Part)());
}

const KernelGroup kUnaryKernels([](Registry& registry) {
  registry.add<"gelu", gelu>(kFloats);
  registry.add<"gelu_grad", gelu_grad>(kFloats);
  registry.add<"prelu", prelu>(kFloats);
  registry.add<"prelu_grad", prelu_grad>(kFloats);
  registry.add_for_views<"clip", clip>(kNumbers);
  registry.add<"round", round_to>(kNumbers | kComplex);
  registry.add_for_views<"scale", scale>(kReals | kComplex);
  registry.add<"scale_sr", on_values<false, scale, const Scalar&, const Scalar&, bool>>(kFloats);
  registry.add<"pow", to_power>(kNumbers | kComplex);
  registry.add<"pow_grad", to_power_grad>(kNumbers | kComplex);
  registry.add<"bitwise_not", bitwise_not>(kBool | kIntegers);
  registry.add<"real", part<&View::real>>(kComplex);
  registry.add<"real_grad", part_grad<&View::real>>(kComplex);
  registry.add<"imag", part<&View::imaginary>>(kComplex);
  registry.add<"imag_grad", part_grad<&View::imaginary>>(kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
