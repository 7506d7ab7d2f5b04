// Elementwise functions of several tensors, which broadcast.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/from_formula.h"
#include "plugin/kernels/sparse/selected_rows.h"

namespace paddle_opencl::plugin {
namespace {

void add(const Context& ctx, In x, In y, Out out) {
  const View left = ctx.view(x), right = ctx.view(y);
  const bool accumulates = out->IsSharedBufferWith(x);
  const View sum = ctx.output(out, x.dtype());
  // Gradients and averages are added up for many tensors in a row.
  accumulates ? compute::add(compute::Batching(ctx), left, right, sum) : compute::add(ctx, left, right, sum);
}

void add_n(const Context& ctx, const std::vector<const phi::TensorBase*>& tensors, Out out) {
  std::vector<View> terms;
  std::vector<DenseTensor> tables;
  for (const phi::TensorBase* tensor : tensors) {
    if (!tensor->initialized()) continue;
    const bool dense = DenseTensor::classof(tensor);
    require(dense || SelectedRows::classof(tensor), "only dense and row-sparse tensors can be added");
    terms.push_back(ctx.view(dense ? *static_cast<const DenseTensor*>(tensor)
                                   : tables.emplace_back(densified(ctx, *static_cast<const SelectedRows*>(tensor)))));
  }
  compute::add_all(ctx, terms, ctx.output(out, tensors.at(0)->dtype()));
}

// The gradients of an op on two broadcast tensors.
class BinaryGradients {
 public:
  // The legacy attribute `axis` says where the shorter shape starts within the longer; -1 aligns their ends.
  BinaryGradients(const Context& ctx, In dout, int axis = -1)
      : ctx_(ctx), dout_(dout), dout_view_(ctx.view(dout)), axis_(axis) {}

  View aligned(View view) const {
    while (axis_ >= 0 && view.rank() + axis_ < dout_view_.rank()) view = view.unsqueezed(view.rank());
    return view;
  }

  // A gradient may come in the storage of dout, which suits only one of the same shape that is written last.
  View output(Out gradient, In input) const {
    if (input.dims() != dout_.dims()) ctx_.separate(gradient, dout_);
    return aligned(ctx_.output(gradient, input.dtype(), shape_of(input)));
  }

  const View& dout() const { return dout_view_; }

 private:
  const Context& ctx_;
  In dout_;
  View dout_view_;
  int axis_;
};

// Paddle frees the data of x and y for these two, and passes their shapes alone.
void add_grad(const Context& ctx, In x, In y, In dout, int axis, Out dx, Out dy) {
  const BinaryGradients gradients(ctx, dout, axis);
  if (dy != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dy, y));
  if (dx != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dx, x));
}

void subtract_grad(const Context& ctx, In x, In y, In dout, int axis, Out dx, Out dy) {
  const BinaryGradients gradients(ctx, dout, axis);
  if (dy != nullptr) sum_formula_to<"subtract_dy">(ctx, {gradients.dout()}, gradients.output(dy, y));
  if (dx != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dx, x));
}

template <Name Op>
void grad_with_axis(const Context& ctx, In x, In y, In dout, int axis, Out dx, Out dy) {
  const BinaryGradients gradients(ctx, dout, axis);
  const compute::Operands inputs{gradients.dout(), gradients.aligned(ctx.view(x)), gradients.aligned(ctx.view(y))};
  if (dy != nullptr) sum_formula_to<Op + Name("_dy")>(ctx, inputs, gradients.output(dy, y));
  if (dx != nullptr) sum_formula_to<Op + Name("_dx")>(ctx, inputs, gradients.output(dx, x));
}

template <Name Op>
void grad(const Context& ctx, In x, In y, In dout, Out dx, Out dy) {
  grad_with_axis<Op>(ctx, x, y, dout, -1, dx, dy);
}

void divide_grad(const Context& ctx, In x, In y, In /*out*/, In dout, int axis, Out dx, Out dy) {
  grad_with_axis<"divide">(ctx, x, y, dout, axis, dx, dy);
}

void gammaincc_grad(const Context& ctx, In a, In x, In dout, Out dx) {
  const BinaryGradients gradients(ctx, dout);
  sum_formula_to<"gammaincc_dy">(ctx, {gradients.dout(), ctx.view(a), ctx.view(x)}, gradients.output(dx, x));
}

void lerp_grad(const Context& ctx, In x, In y, In weight, In /*out*/, In dout, Out dx, Out dy) {
  const BinaryGradients gradients(ctx, dout);
  if (dy != nullptr) sum_formula_to<"lerp_dy">(ctx, {gradients.dout(), ctx.view(weight)}, gradients.output(dy, y));
  if (dx != nullptr) sum_formula_to<"lerp_dx">(ctx, {gradients.dout(), ctx.view(weight)}, gradients.output(dx, x));
}

// Integers give float64.
void angle_of(const Context& ctx, In x, In y, Out out) {
  const View to = ctx.output(out, is_float(dtype_of(x.dtype())) ? x.dtype() : DataType::FLOAT64);
  compute::map(ctx, compute::formulas_of("atan2").real, {ctx.view(x), ctx.view(y)}, {to}, math_type(to.dtype));
}

// On the bits, since a narrow float's neighbour is not that of its float32.
void next_after(const Context& ctx, In x, In y, Out out) {
  const View from = ctx.view(x);
  const View towards = ctx.view(y);
  compute::map(ctx,
               "x, y, long a, long b, long sign => long next = CONVERT(long, isnan(x) | isnan(y)) ? a | b"
               " : CONVERT(long, x == y) ? b : CONVERT(long, x == 0) ? (b & sign) | 1"
               " : a - 1 - 2 * CONVERT(long, (y > x) == (x > 0)); next",
               {from, towards, from.bits(), towards.bits(), uint64_t{1} << (8 * size_of(from.dtype) - 1)},
               {ctx.output(out, x.dtype()).bits()});
}

// A negative or excessive distance shifts everything out.
template <bool Left>
void shift(const Context& ctx, In x, In y, bool arithmetic, Out out) {
  const View from = ctx.view(x);
  compute::Formula formula = "x, y, bits => where((y < 0) | (y >= bits), 0, x << y)";
  if (!Left && arithmetic) formula = "x, y, bits => where((y < 0) | (y >= bits), -number(x < 0), x >> y)";
  if (!Left && !arithmetic)
    formula = "x, y, bits => where((y < 0) | (y >= bits), 0, (x >> y) & ~(C(-2) << (bits - 1 - y)))";
  compute::map(ctx, formula, {from, ctx.view(y), 8 * size_of(from.dtype)}, {ctx.output(out, x.dtype())});
}

void make_complex(const Context& ctx, In re, In im, Out out) {
  const View to = ctx.output(out, paddle_type(complex_type(dtype_of(re.dtype()))));
  compute::cast(ctx, ctx.view(re), to.real());
  compute::cast(ctx, ctx.view(im), to.imaginary());
}

void make_complex_grad(const Context& ctx, In re, In im, In dout, Out dre, Out dim) {
  if (const Output to = ctx.output_like(dre, re)) compute::sum_to(ctx, ctx.view(dout).real(), *to);
  if (const Output to = ctx.output_like(dim, im)) compute::sum_to(ctx, ctx.view(dout).imaginary(), *to);
}

template <Name Op>
void add_with_grad(Registry& registry, DTypes dtypes = kNumbers) {
  add_formula<Op, In>(registry, dtypes);
  registry.add<Op + Name("_grad"), grad<Op>>(with_complex<Op + Name("_dx")>(dtypes));
}

// Paddle's default axis, which is 9, means the first of size 3.
int axis_of_three(In x, int axis) {
  const Dims shape = shape_of(x);
  axis = axis == phi::DDim::kMaxRank ? static_cast<int>(std::ranges::find(shape, 3) - shape.begin())
                                     : normalize_axis(axis, shape.size());
  require(axis < shape.size() && shape[axis] == 3, "needs an axis of size 3, but got shape {}", shape);
  return axis;
}

void cross_into(const Context& ctx, const View& x, const View& y, int axis, const View& out) {
  for (int i = 0; i < 3; ++i) {
    const int next = (i + 1) % 3, last = (i + 2) % 3;
    compute::map(ctx,
                 is_complex(x.dtype) ? "complex a, complex b, complex c, complex d => "
                                       "complex_subtract(complex_multiply(a, b), complex_multiply(c, d))"
                                     : "a, b, c, d => a * b - c * d",
                 {x.at(axis, next), y.at(axis, last), x.at(axis, last), y.at(axis, next)}, {out.at(axis, i)});
  }
}

void cross(const Context& ctx, In x, In y, int axis, Out out) {
  cross_into(ctx, ctx.view(x), ctx.view(y), axis_of_three(x, axis), *ctx.output_like(out, x));
}

void cross_grad(const Context& ctx, In x, In y, In dout, int axis, Out dx, Out dy) {
  axis = axis_of_three(x, axis);
  if (const Output to = ctx.output_like(dx, x))
    cross_into(ctx, compute::conjugated(ctx, ctx.view(y)), ctx.view(dout), axis, *to);
  if (const Output to = ctx.output_like(dy, y))
    cross_into(ctx, ctx.view(dout), compute::conjugated(ctx, ctx.view(x)), axis, *to);
}

const KernelGroup kBinaryKernels([](Registry& registry) {
  registry.add_for_direct_calls<"add", add>(kAllTypes);
  registry.add<"add_grad", add_grad>(kReals | kComplex);
  registry.add<"add_n", add_n>(kNumbers | kComplex);
  add_formula<"subtract", In>(registry, kNumbers);
  registry.add<"subtract_grad", subtract_grad>(kNumbers | kComplex);
  add_formula<"multiply", In>(registry, kReals);
  registry.add<"multiply_sr", on_values<false, apply<"multiply", Result::kSame, In>, In>>(kFloats);
  registry.add<"multiply_grad", grad_with_axis<"multiply">>(kReals | kComplex);
  add_formula<"divide", In>(registry, kReals);
  registry.add<"divide_grad", divide_grad>(kNumbers | kComplex);
  add_formula<"floor_divide", In>(registry, kNumbers);
  add_formula<"trunc_divide", In>(registry, kNumbers);
  add_with_grad<"remainder">(registry);
  add_with_grad<"elementwise_pow">(registry);
  add_with_grad<"maximum">(registry);
  add_with_grad<"minimum">(registry);
  add_with_grad<"fmax">(registry);
  add_with_grad<"fmin">(registry);
  add_with_grad<"heaviside">(registry);
  add_with_grad<"copysign">(registry, kReals);
  registry.add<"atan2", angle_of>(kFloats | kIndices);
  registry.add<"atan2_grad", grad<"atan2">>(kFloats);
  add_formula<"gammaincc", In>(registry);
  registry.add<"gammaincc_grad", gammaincc_grad>(kFloats);
  add_formula<"lerp", In, In>(registry);
  registry.add<"lerp_grad", lerp_grad>(kFloats);
  registry.add<"nextafter", next_after>(kFloats);
  add_formula<"bitwise_and", In>(registry, kBool | kIntegers);
  add_formula<"bitwise_or", In>(registry, kBool | kIntegers);
  add_formula<"bitwise_xor", In>(registry, kBool | kIntegers);
  registry.add<"bitwise_left_shift", shift<true>>(kIntegers);
  registry.add<"bitwise_right_shift", shift<false>>(kIntegers);
  registry.add<"complex", make_complex>(kFloats);
  registry.add<"complex_grad", make_complex_grad>(kFloats);
  registry.add<"cross", cross>(kNumbers | kComplex);
  registry.add<"cross_grad", cross_grad>(kNumbers | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
