// Elementwise functions of one tensor.

#include <cmath>

#include "compute/copy/copy.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/from_formula.h"
#include "plugin/kernels/sparse/selected_rows.h"

namespace paddle_opencl::plugin {
namespace {

constexpr Name kGrad = "_grad";

// An op and its gradient, which takes one more tensor.
template <Name Op, class... Attributes>
void add_pair(Registry& registry, DTypes dtypes = kFloats) {
  add_formula<Op, Attributes...>(registry, dtypes);
  add_formula<Op + kGrad, In, Attributes...>(registry, dtypes);
}

// The same, where the gradient takes both the input and the result.
template <Name Op, class... Attributes>
void add_pair_with_result(Registry& registry) {
  add_formula<Op, Attributes...>(registry);
  add_formula<Op + kGrad, In, In, Attributes...>(registry);
}

// The same as add_pair, for a function that also turns integers into float32.
template <Name Op>
void add_real_function(Registry& registry) {
  registry.add<Op, apply<Op, Result::kFloat>>(with_complex<Op>(kNumbers));
  add_formula<Op + kGrad, In>(registry);
}

template <Name Op>
void add_step(Registry& registry) {
  add_formula<Op>(registry, kNumbers);
  add_formula<Op + kGrad>(registry, kNumbers);
}

// A complex attribute as two operands.
std::pair<double, double> parts_of(const Scalar& value) {
  const auto number = value.to<phi::dtype::complex<double>>();
  return {number.real, number.imag};
}

void scale(const Context& ctx, In x, const Scalar& factor, const Scalar& bias, bool bias_after, Out out) {
  const View from = ctx.view(x);
  const View to = ctx.output(out, x.dtype(), from.shape);
  if (!is_complex(from.dtype)) {
    compute::map(ctx, bias_after ? compute::formulas_of("scale").real : compute::formulas_of("scale_after_bias").real,
                 {from, number(factor, x.dtype()), number(bias, x.dtype())}, {to});
    return;
  }
  const auto [a, b] = parts_of(factor);
  const auto [c, d] = parts_of(bias);
  compute::map(ctx,
               bias_after
                   ? "complex z, a, b, c, d => complex_add(complex_multiply(z, complex_of(a, b)), complex_of(c, d))"
                   : "complex z, a, b, c, d => complex_multiply(complex_add(z, complex_of(c, d)), complex_of(a, b))",
               {from, a, b, c, d}, {to});
}

void clip(const Context& ctx, In x, const Scalar& low, const Scalar& high, Out out) {
  const auto [least, most] = std::pair(low.to<double>(), high.to<double>());
  require(!(least > most), "min ({}) is above max ({})", least, most);
  apply<"clip", Result::kSame, const Scalar&, const Scalar&>(ctx, x, low, high, out);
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
    compute::map(ctx,
                 "complex z, complex dy, a, b =>"
                 "complex_chain(dy, complex_multiply(complex_of(a, b), complex_power(z, complex_of(a - 1, b))))",
                 {ctx.view(x), dy, real, imaginary}, {ctx.output_like(dx, x)});
    return;
  }
  constexpr compute::OpFormulas kFormulas = compute::formulas_of("elementwise_pow_dx");
  compute::map(ctx, real == 2 ? "d, x, y => 2 * d * x" : kFormulas.for_type(dy.dtype),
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
  compute::map(ctx,
               "x, unit => rest = modulo(x, unit), below = floor_quotient(x, unit);"
               "(below + number((rest > unit - rest) | ((rest == unit - rest) & ((below & ONE) != 0)))) * unit",
               {from, decimals >= 0 ? 1 : static_cast<int64_t>(std::min(unit, 1e18))}, {to}, DType::kInt64);
}

void gelu(const Context& ctx, In x, bool approximate, Out out) {
  (approximate ? apply<"gelu_tanh", Result::kSame> : apply<"gelu", Result::kSame>)(ctx, x, out);
}

void gelu_grad(const Context& ctx, In x, In dout, bool approximate, Out dx) {
  (approximate ? apply<"gelu_tanh_grad", Result::kSame, In> : apply<"gelu_grad", Result::kSame, In>)(ctx, x, dout, dx);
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
  compute::map(ctx, compute::formulas_of("leaky_relu").real,
               {ctx.view(x), slopes_for(x, ctx.view(slopes), format, mode)}, {ctx.output_like(out, x)});
}

void prelu_grad(const Context& ctx, In x, In slopes, In dout, Text format, Text mode, Out dx, Out dslopes) {
  if (const Output to = ctx.output_like(dslopes, slopes)) {
    sum_formula_to<"prelu_dy">(ctx, {ctx.view(dout), ctx.view(x)}, slopes_for(x, *to, format, mode));
  }
  compute::map(ctx, compute::formulas_of("leaky_relu_grad").real,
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

template <Name... Ops>
void add_pairs(Registry& registry) {
  (add_pair<Ops>(registry), ...);
}

void add_functions(Registry& registry) {
  add_pairs<"sqrt", "rsqrt", "reciprocal", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh",
            "acosh", "atanh", "erf", "erfinv", "lgamma", "digamma", "i0">(registry);
  add_real_function<"exp">(registry);
  add_real_function<"expm1">(registry);
  add_real_function<"log">(registry);
  add_real_function<"log1p">(registry);
  add_real_function<"log2">(registry);
  add_real_function<"log10">(registry);
  add_pair<"logit", double>(registry);
  add_pair<"polygamma", int>(registry);
  add_pair_with_result<"i0e">(registry);
  add_pair_with_result<"i1">(registry);
  add_pair_with_result<"i1e">(registry);
  registry.add<"gammaln", apply<"lgamma", Result::kSame>>(kFloats);
  registry.add<"gammaln_grad", apply<"lgamma_grad", Result::kSame, In>>(kFloats);
}

void add_activations(Registry& registry) {
  add_pairs<"relu", "relu6", "sigmoid", "logsigmoid", "swish", "hardswish", "softsign", "tanh_shrink">(registry);
  add_pair<"leaky_relu", double>(registry);
  add_pair<"thresholded_relu", float, float>(registry);
  add_pair<"hardtanh", float, float>(registry);
  add_pair<"hardsigmoid", float, float>(registry);
  add_pair<"hard_shrink", float>(registry);
  add_pair<"softshrink", float>(registry);
  add_pair<"celu", float>(registry);
  add_pair<"selu", float, float>(registry);
  add_pair<"softplus", double, double>(registry);
  add_pair<"mish", float>(registry);
  add_pair<"stanh", float, float>(registry);
  add_pair_with_result<"elu", float>(registry);
  add_pair_with_result<"silu">(registry);
  registry.add<"gelu", gelu>(kFloats);
  registry.add<"gelu_grad", gelu_grad>(kFloats);
  registry.add<"prelu", prelu>(kFloats);
  registry.add<"prelu_grad", prelu_grad>(kFloats);
}

const KernelGroup kUnaryKernels([](Registry& registry) {
  add_functions(registry);
  add_activations(registry);
  registry.add<"abs", apply<"abs", Result::kReal>>(kNumbers | kComplex);
  add_formula<"abs_grad", In>(registry, kNumbers);
  registry.add<"angle", apply<"angle", Result::kReal>>(kFloats | kComplex);
  add_formula<"angle_grad", In>(registry);
  add_formula<"sign">(registry, kNumbers);
  add_pair<"square">(registry, kNumbers);
  registry.add_for_views<"clip", clip>(kNumbers);
  add_formula<"clip_grad", In, const Scalar&, const Scalar&>(registry, kNumbers);
  add_step<"ceil">(registry);
  add_step<"floor">(registry);
  add_step<"trunc">(registry);
  registry.add<"round", round_to>(kNumbers | kComplex);
  add_formula<"round_grad">(registry, kNumbers);
  registry.add_for_views<"scale", scale>(kReals | kComplex);
  registry.add<"scale_sr", on_values<false, scale, const Scalar&, const Scalar&, bool>>(kFloats);
  add_formula<"div_scale", const Scalar&>(registry, kReals);
  add_formula<"increment", float>(registry, kNumbers);
  registry.add<"pow", to_power>(kNumbers | kComplex);
  registry.add<"pow_grad", to_power_grad>(kNumbers | kComplex);
  registry.add<"bitwise_not", bitwise_not>(kBool | kIntegers);
  add_formula<"conj">(registry, kReals);
  registry.add<"real", part<&View::real>>(kComplex);
  registry.add<"real_grad", part_grad<&View::real>>(kComplex);
  registry.add<"imag", part<&View::imaginary>>(kComplex);
  registry.add<"imag_grad", part_grad<&View::imaginary>>(kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
