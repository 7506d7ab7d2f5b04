// Ops from the table of formulas, and the few whose formula depends on an attribute.

#include "compute/map/cast.h"
#include "compute/map/formulas.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/kernels/groups.h"

namespace paddle_opencl::plugin {
namespace {

using compute::formula_of;
using compute::Term;
using In = const DenseTensor&;

Operand operand(const Context& ctx, const DenseTensor& tensor) { return ctx.view(tensor); }
Operand operand(const Context& /*ctx*/, double attribute) { return attribute; }

// The kernel whose arguments are a formula's parameters. Its result has the dtype of the first, or is bool.
template <Name Op, bool IsTest, class... Rest>
void apply(const Context& ctx, const DenseTensor& x, Rest... rest, DenseTensor* out) {
  const compute::Operands inputs{ctx.view(x), operand(ctx, rest)...};
  if (IsTest && x.dtype() != DataType::BOOL) ctx.separate(out, x);
  compute::map(ctx, formula_of(Op.view()), inputs, {ctx.output(out, IsTest ? DataType::BOOL : x.dtype())});
}

// `Rest` are the arguments between the first tensor and the result.
template <Name Op, class... Rest>
void add_formula(Registry& registry, DTypes dtypes = kFloats) {
  registry.add<Op, apply<Op, false, Rest...>>(dtypes);
}

template <Name Op, class... Rest>
void add_test(Registry& registry) {
  registry.add<Op, apply<Op, true, Rest...>>(kReals);
}

void add(const Context& ctx, const DenseTensor& x, const DenseTensor& y, DenseTensor* out) {
  const View left = ctx.view(x);
  compute::add(ctx, left, ctx.view(y), ctx.output(out, x.dtype()));
}

void scale(const Context& ctx, const DenseTensor& x, const Scalar& factor, const Scalar& bias, bool bias_after,
           DenseTensor* out) {
  const View from = ctx.view(x);
  compute::map(ctx, bias_after ? "x, factor, bias => x * factor + bias" : "x, factor, bias => (x + bias) * factor",
               {from, number(factor, x.dtype()), number(bias, x.dtype())}, {ctx.output(out, x.dtype(), from.shape)});
}

// The gradients of an op on two broadcast tensors.
class BinaryGradients {
 public:
  // The legacy attribute `axis` says where the shorter shape starts within the longer; -1 aligns their ends.
  BinaryGradients(const Context& ctx, const DenseTensor& dout, int axis)
      : ctx_(ctx), dout_(dout), dout_view_(ctx.view(dout)), axis_(axis) {}

  View aligned(View view) const {
    while (axis_ >= 0 && view.rank() + axis_ < dout_view_.rank()) view = view.unsqueezed(view.rank());
    return view;
  }

  // A gradient may come in the storage of dout, which suits only one of the same shape that is written last.
  View output(DenseTensor* gradient, const DenseTensor& input) const {
    if (input.dims() != dout_.dims()) ctx_.separate(gradient, dout_);
    return aligned(ctx_.output(gradient, input.dtype(), shape_of(input)));
  }

  // Both terms take (dout, x, y).
  void compute(const Term& for_x, const Term& for_y, const DenseTensor& x, const DenseTensor& y, DenseTensor* dx,
               DenseTensor* dy) const {
    const compute::Operands inputs{dout_view_, aligned(ctx_.view(x)), aligned(ctx_.view(y))};
    if (dy != nullptr) compute::sum_to(ctx_, for_y, inputs, output(dy, y));
    if (dx != nullptr) compute::sum_to(ctx_, for_x, inputs, output(dx, x));
  }

  const View& dout() const { return dout_view_; }

 private:
  const Context& ctx_;
  const DenseTensor& dout_;
  View dout_view_;
  int axis_;
};

// Paddle frees the data of x and y for these two, and passes their shapes alone.
void add_grad(const Context& ctx, In x, In y, In dout, int axis, DenseTensor* dx, DenseTensor* dy) {
  const BinaryGradients gradients(ctx, dout, axis);
  if (dy != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dy, y));
  if (dx != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dx, x));
}

void subtract_grad(const Context& ctx, In x, In y, In dout, int axis, DenseTensor* dx, DenseTensor* dy) {
  static const Term negated("d => -d");
  const BinaryGradients gradients(ctx, dout, axis);
  if (dy != nullptr) compute::sum_to(ctx, negated, {gradients.dout()}, gradients.output(dy, y));
  if (dx != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dx, x));
}

template <Name ForX, Name ForY>
void binary_grad(const Context& ctx, In x, In y, In dout, int axis, DenseTensor* dx, DenseTensor* dy) {
  static const Term for_x(ForX.view());
  static const Term for_y(ForY.view());
  BinaryGradients(ctx, dout, axis).compute(for_x, for_y, x, y, dx, dy);
}

void divide_grad(const Context& ctx, In x, In y, In /*out*/, In dout, int axis, DenseTensor* dx, DenseTensor* dy) {
  binary_grad<"d, x, y => d / y", "d, x, y => -d * (x / y) / y">(ctx, x, y, dout, axis, dx, dy);
}

// A tie shares the gradient.
void maximum_grad(const Context& ctx, In x, In y, In dout, DenseTensor* dx, DenseTensor* dy) {
  binary_grad<"d, x, y => where(x == y, d / 2, where(x < y, 0, d))",
              "d, x, y => where(x == y, d / 2, where(y < x, 0, d))">(ctx, x, y, dout, -1, dx, dy);
}

void minimum_grad(const Context& ctx, In x, In y, In dout, DenseTensor* dx, DenseTensor* dy) {
  binary_grad<"d, x, y => where(x == y, d / 2, where(x > y, 0, d))",
              "d, x, y => where(x == y, d / 2, where(y > x, 0, d))">(ctx, x, y, dout, -1, dx, dy);
}

void add_arithmetic(Registry& registry) {
  registry.add<"add", add>(kAllTypes);
  registry.add<"add_grad", add_grad>(kReals | kComplex);
  add_formula<"subtract", In>(registry, kIntegers | kFloats);
  registry.add<"subtract_grad", subtract_grad>(kIntegers | kFloats);
  add_formula<"multiply", In>(registry, kReals);
  registry.add<"multiply_grad", binary_grad<"d, x, y => d * y", "d, x, y => d * x">>(kReals);
  add_formula<"divide", In>(registry);
  registry.add<"divide_grad", divide_grad>(kFloats);
  add_formula<"maximum", In>(registry, kIntegers | kFloats);
  registry.add<"maximum_grad", maximum_grad>(kFloats);
  add_formula<"minimum", In>(registry, kIntegers | kFloats);
  registry.add<"minimum_grad", minimum_grad>(kFloats);
  registry.add<"scale", scale>(kIntegers | kFloats);
}

void add_tests(Registry& registry) {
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
}

// An op on floats and its gradient, which takes one more tensor.
template <Name Op, Name Grad, class... Attributes>
void add_unary(Registry& registry) {
  add_formula<Op, Attributes...>(registry);
  add_formula<Grad, In, Attributes...>(registry);
}

void add_functions(Registry& registry) {
  add_unary<"exp", "exp_grad">(registry);
  add_unary<"sqrt", "sqrt_grad">(registry);
  add_unary<"rsqrt", "rsqrt_grad">(registry);
  add_unary<"log", "log_grad">(registry);
  add_unary<"square", "square_grad">(registry);
  add_unary<"sin", "sin_grad">(registry);
  add_unary<"cos", "cos_grad">(registry);
  add_unary<"relu", "relu_grad">(registry);
  add_unary<"relu6", "relu6_grad">(registry);
  add_unary<"leaky_relu", "leaky_relu_grad", double>(registry);
  add_unary<"tanh", "tanh_grad">(registry);
  add_unary<"sigmoid", "sigmoid_grad">(registry);
  add_unary<"swish", "swish_grad">(registry);
  add_unary<"hardsigmoid", "hardsigmoid_grad", float, float>(registry);
  add_unary<"hardswish", "hardswish_grad">(registry);
  add_formula<"silu">(registry);
  add_formula<"silu_grad", In, In>(registry);
}

}  // namespace

void add_elementwise_kernels(Registry& registry) {
  add_arithmetic(registry);
  add_tests(registry);
  add_functions(registry);
}

}  // namespace paddle_opencl::plugin
