// The gradients of gradients, for elementwise ops. In Paddle's names ddx is the gradient of dx, and d_
// marks one of the third order.

#include "compute/formula/derivative.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/apply.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Formula;
using compute::pullback;

const DenseTensor* pointer(In tensor) { return &tensor; }
const DenseTensor* pointer(Maybe tensor) { return tensor.get_ptr(); }

// One map of a derivative. An absent input is zero, and a result is summed to the shape of its model.
class Derivative {
 public:
  template <class... Tensors>
  explicit Derivative(const Context& ctx, In first, const Tensors&... rest) : ctx_(ctx), dtype_(first.dtype()) {
    for (const DenseTensor* tensor : {&first, pointer(rest)...}) add(tensor);
  }

  template <class... Numbers>
  Derivative& with(Numbers... numbers) {
    (inputs_.push_back(numbers), ...);
    return *this;
  }

  void into(Formula formula, std::initializer_list<std::pair<Out, const DenseTensor*>> results) const {
    compute::Operands outputs;
    std::vector<std::pair<Temporary, View>> sums;
    for (const auto& [out, model] : results) {
      if (out != nullptr) ctx_.separate(out, *out);  // Paddle may offer it the storage of a smaller input
      if (out != nullptr && shape_of(*model) != shape_) {
        sums.emplace_back(ctx_.temporary(working_type(dtype_of(dtype_)), shape_), *ctx_.output_like(out, *model));
        outputs.push_back(sums.back().first);
      } else {
        outputs.push_back(ctx_.output_like(out, *model));
      }
    }
    const DType dtype = dtype_of(dtype_);
    compute::map(ctx_, formula, inputs_, outputs, !is_integral(dtype) ? math_type(dtype) : finest_float(ctx_));
    for (const auto& [terms, to] : sums) compute::sum_to(ctx_, terms, to);
  }

 private:
  void add(const DenseTensor* tensor) {
    if (tensor != nullptr) {
      inputs_.push_back(ctx_.view(*tensor));
      shape_ = compute::broadcast_shapes(shape_, shape_of(*tensor));
    } else if (is_complex(dtype_of(dtype_))) {
      if (!zero_.owner) zero_ = constant(ctx_, 0, dtype_);
      inputs_.push_back(zero_);
    } else {
      inputs_.push_back(0.0);
    }
  }

  const Context& ctx_;
  DataType dtype_;
  compute::Operands inputs_;
  Dims shape_;
  Temporary zero_;
};

// The formula of an op's first gradient, on its input or result and then the gradient of that result.
template <Name Op>
Formula first_gradient(In x) {
  return elementwise(Op.view()).gradient(is_complex(dtype_of(x.dtype())) ? DType::kComplex64 : DType::kFloat32);
}
// The table's takes both the input and the result.
template <>
Formula first_gradient<"elu">(In /*x*/) {
  return pullback(compute::elementwise("elu").formula(), 1);
}

template <Name Op, class... Attributes>
void double_grad(const Context& ctx, In x, In dout, In ddx, Attributes... attributes, Out dx, Out ddout) {
  Derivative(ctx, x, dout, ddx).with(attributes...).into(pullback(first_gradient<Op>(x), 2), {{dx, &x}, {ddout, &x}});
}

// Paddle's kernels differ in which of these may be absent.
template <Name Op, class First, class Second>
void triple_grad(const Context& ctx, In x, First dout, First ddx, Second d_dx, Maybe d_ddout, Out d_x, Out d_dout,
                 Out d_ddx) {
  Derivative(ctx, x, dout, ddx, d_dx, d_ddout)
      .into(pullback(pullback(first_gradient<Op>(x), 2), 3), {{d_x, &x}, {d_dout, &x}, {d_ddx, &x}});
}

// Of an op whose slope is constant in pieces. The gradient of abs is real.
template <Name Op, class... Attributes>
void piecewise_double_grad(const Context& ctx, In x, In ddx, Attributes... attributes, Out ddout) {
  const View from = ctx.view(x), gradient = ctx.view(ddx);
  compute::map(ctx, pullback(first_gradient<Op>(x), 2), {from, 0.0, gradient, attributes...},
               {Operand(), ctx.output(ddout, result_type(ElementwiseOp::Result::kReal, x.dtype()), from.shape)},
               !is_integral(from.dtype) ? math_type(from.dtype) : finest_float(ctx));
}

// These are given the first gradient in place of what it was made from.
template <Name Terms>
void root_double_grad(const Context& ctx, In out, In dx, In ddx, Out dout, Out ddout) {
  Derivative(ctx, out, dx, ddx).into(Terms.view(), {{dout, &out}, {ddout, &out}});
}

Formula power_gradient(In x, const Scalar& exponent) {
  if (is_complex(dtype_of(x.dtype()))) return pullback("complex z, a, b => complex_power(z, complex_of(a, b))", 1);
  return pullback(exponent.to<double>() == 2 ? "x, a, b => x * x" : "x, a, b => power(x, a)", 1);
}

void pow_double_grad(const Context& ctx, In x, In dout, In ddx, const Scalar& exponent, Out dx, Out ddout) {
  const auto number = exponent.to<phi::dtype::complex<double>>();
  Derivative(ctx, x, dout, ddx)
      .with(number.real, number.imag)
      .into(pullback(power_gradient(x, exponent), 2), {{dx, &x}, {ddout, &x}});
}

void pow_triple_grad(const Context& ctx, In x, In dout, In ddx, In d_dx, Maybe d_ddout, const Scalar& exponent, Out d_x,
                     Out d_dout, Out d_ddx) {
  const auto number = exponent.to<phi::dtype::complex<double>>();
  Derivative(ctx, x, dout, ddx, d_dx, d_ddout)
      .with(number.real, number.imag)
      .into(pullback(pullback(power_gradient(x, exponent), 2), 3), {{d_x, &x}, {d_dout, &x}, {d_ddx, &x}});
}

void refuse_axis(int axis) {
  if (axis != -1)
    fail(ErrorKind::kUnsupported, "axis is {}, but higher derivatives broadcast only as NumPy does", axis);
}

// Paddle has freed the data of y and dout.
template <bool Subtracts>
void sum_double_grad(const Context& ctx, In /*y*/, In dout, Maybe ddx, Maybe ddy, int axis, Out ddout) {
  refuse_axis(axis);
  if (ddout == nullptr) return;
  const auto term = [&](Maybe tensor) { return tensor ? Operand(ctx.view(*tensor).parts()) : Operand(0); };
  const compute::Operands terms{term(ddx), term(ddy)};
  ctx.separate(ddout, *ddout);
  const View to = ctx.output_like(ddout, dout)->parts();
  compute::map(ctx, Subtracts ? compute::elementwise("subtract").formula() : compute::elementwise("add").formula(),
               terms, {to}, math_type(to.dtype));
}

void add_triple_grad(const Context& ctx, In ddx, In ddy, In d_ddout, int axis, Out d_ddx, Out d_ddy) {
  refuse_axis(axis);
  const View gradient = ctx.view(d_ddout);
  for (const auto& [out, model] : {std::pair(d_ddy, &ddy), {d_ddx, &ddx}}) {
    if (model->dims() != d_ddout.dims()) ctx.separate(out, d_ddout);
    if (const Output to = ctx.output_like(out, *model)) compute::sum_to(ctx, gradient, *to);
  }
}

Formula product_double_grad(In x) {
  return pullback(pullback(compute::elementwise("multiply").formula(dtype_of(x.dtype())), 2), 3);
}

void multiply_double_grad(const Context& ctx, In x, In y, In dout, Maybe ddx, Maybe ddy, int axis, Out dx, Out dy,
                          Out ddout) {
  refuse_axis(axis);
  Derivative(ctx, x, y, dout, ddx, ddy).into(product_double_grad(x), {{dx, &x}, {dy, &y}, {ddout, &dout}});
}

// Here the first gradients count as functions of the quotient, not of x.
void divide_double_grad(const Context& ctx, In y, In out, In dout, Maybe /*dx*/, Maybe ddx, Maybe ddy, int axis, Out dy,
                        Out d_out, Out ddout) {
  refuse_axis(axis);
  const Formula gradients = is_complex(dtype_of(y.dtype()))
                                ? "complex y, complex q, complex d => dx = d / conj(y); dx, -dx * conj(q)"
                                : "y, q, d => dx = d / y; dx, -dx * q";
  Derivative(ctx, y, out, dout, ddx, ddy).into(pullback(gradients, 3), {{dy, &y}, {d_out, &out}, {ddout, &out}});
}

template <Name Op, class... Attributes>
void add_double_grad(Registry& registry, DTypes dtypes = kFloats) {
  registry.add<Op + Name("_double_grad"), double_grad<Op, Attributes...>>(
      with_complex(elementwise(Op.view()).value, dtypes));
}

template <Name Op, class First, class Second>
void add_both(Registry& registry, DTypes dtypes = kFloats) {
  add_double_grad<Op>(registry, dtypes);
  registry.add<Op + Name("_triple_grad"), triple_grad<Op, First, Second>>(
      with_complex(elementwise(Op.view()).value, dtypes));
}

const KernelGroup kDoubleGradKernels([](Registry& registry) {
  add_both<"sin", Maybe, In>(registry, kFloats | kIndices);
  add_both<"cos", Maybe, In>(registry, kFloats | kIndices);
  add_both<"tanh", In, Maybe>(registry);
  add_both<"sigmoid", In, In>(registry);
  add_double_grad<"log">(registry);
  add_double_grad<"square">(registry, kFloats | kIndices);
  add_double_grad<"elu", float>(registry);
  add_double_grad<"celu", float>(registry);
  add_double_grad<"softplus", double, double>(registry);
  registry.add<"abs_double_grad", piecewise_double_grad<"abs">>(kFloats | kIndices | kComplex);
  registry.add<"relu_double_grad", piecewise_double_grad<"relu">>(kFloats);
  registry.add<"leaky_relu_double_grad", piecewise_double_grad<"leaky_relu", double>>(kFloats);
  registry.add<"sqrt_double_grad", root_double_grad<"y, dx, ddx => -ddx * dx / y, 0.5 * ddx / y">>(kFloats);
  registry.add<"rsqrt_double_grad", root_double_grad<"y, dx, ddx => 3 * ddx * dx / y, -0.5 * ddx * y * y * y">>(
      kFloats);
  registry.add<"pow_double_grad", pow_double_grad>(kFloats | kIndices | kComplex);
  registry.add<"pow_triple_grad", pow_triple_grad>(kFloats | kIndices | kComplex);
  registry.add<"add_double_grad", sum_double_grad<false>>(kNumbers | kComplex);
  registry.add<"subtract_double_grad", sum_double_grad<true>>(kNumbers | kComplex);
  registry.add<"add_triple_grad", add_triple_grad>(kNumbers | kComplex);
  registry.add<"multiply_double_grad", multiply_double_grad>(kReals | kComplex);
  registry.add<"divide_double_grad", divide_double_grad>(kReals | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
