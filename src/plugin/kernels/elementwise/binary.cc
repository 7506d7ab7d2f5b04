// The elementwise kernels of several tensors that need more than their row in the table.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/batching.h"
#include "compute/map/numbers.formula.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/apply.h"
#include "plugin/kernels/sparse/selected_rows.h"

namespace paddle_opencl::plugin {
namespace {

void add(const Context& ctx, In x, In y, Out out) {
  const View left = ctx.view(x), right = ctx.view(y);
  const bool accumulates = out->IsSharedBufferWith(x);
  const View sum = ctx.output(out, x.dtype());
  // Gradients and averages are added up for many tensors in a row.
  if (accumulates) return compute::add(compute::Batching(ctx), left, right, sum);
  compute::add(ctx, left, right, sum);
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

void multiply(const Context& ctx, In x, In y, Out out) {
  const compute::Operands operands{ctx.view(x), ctx.view(y)};
  // Clipping multiplies each gradient by one number.
  if (y.numel() == 1) return run_value(ctx, compute::Batching(ctx), elementwise("multiply"), x, operands, out);
  run_value(ctx, ctx, elementwise("multiply"), x, operands, out);
}

// Paddle frees the data of x and y for these two, and passes their shapes alone.
void add_grad(const Context& ctx, In x, In y, In dout, int axis, Out dx, Out dy) {
  const BinaryGradients gradients(ctx, dout, axis);
  if (dy != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dy, y));
  if (dx != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dx, x));
}

void subtract_grad(const Context& ctx, In x, In y, In dout, int axis, Out dx, Out dy) {
  const BinaryGradients gradients(ctx, dout, axis);
  gradients.write(elementwise("subtract"), 1, {gradients.dout()}, y, dy);
  if (dx != nullptr) compute::sum_to(ctx, gradients.dout(), gradients.output(dx, x));
}

void multiply_grad(const Context& ctx, In x, In y, In dout, int axis, Out dx, Out dy) {
  BinaryGradients(ctx, dout, axis).write_both(elementwise("multiply"), x, y, dx, dy);
}

void divide_grad(const Context& ctx, In x, In y, In /*out*/, In dout, int axis, Out dx, Out dy) {
  BinaryGradients(ctx, dout, axis).write_both(elementwise("divide"), x, y, dx, dy);
}

void gammaincc_grad(const Context& ctx, In a, In x, In dout, Out dx) {
  BinaryGradients(ctx, dout).write_both(elementwise("gammaincc"), a, x, nullptr, dx);
}

void lerp_grad(const Context& ctx, In x, In y, In weight, In /*out*/, In dout, Out dx, Out dy) {
  const BinaryGradients gradients(ctx, dout);
  gradients.write(elementwise("lerp"), 1, {gradients.dout(), ctx.view(weight)}, y, dy);
  gradients.write(elementwise("lerp"), 0, {gradients.dout(), ctx.view(weight)}, x, dx);
}

// Integers give float64.
void angle_of(const Context& ctx, In x, In y, Out out) {
  const View to = ctx.output(out, is_float(dtype_of(x.dtype())) ? x.dtype() : DataType::FLOAT64);
  compute::map(ctx, compute::elementwise("atan2").formula(), {ctx.view(x), ctx.view(y)}, {to}, math_type(to.dtype));
}

void next_after(const Context& ctx, In x, In y, Out out) {
  const View from = ctx.view(x);
  const View towards = ctx.view(y);
  compute::map(ctx,
               formulas::next_after{.x = from,
                                    .y = towards,
                                    .x_bits = from.bits(),
                                    .y_bits = towards.bits(),
                                    .sign_bit = uint64_t{1} << (8 * size_of(from.dtype) - 1)},
               {.bits = ctx.output(out, x.dtype()).bits()});
}

// A negative or excessive distance shifts everything out.
template <bool Left>
void shift(const Context& ctx, In x, In y, bool arithmetic, Out out) {
  const View from = ctx.view(x);
  compute::Formula formula = "x, y, bits => where((y < 0) | (y >= bits), 0, x << y)";
  if (!Left && arithmetic) formula = "x, y, bits => where((y < 0) | (y >= bits), -number(x < 0), x >> y)";
  if (!Left && !arithmetic)
    formula = "x, y, bits => where((y < 0) | (y >= bits), 0, (x >> y) & ~(-2 << (bits - 1 - y)))";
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
                 is_complex(x.dtype) ? "complex a, complex b, complex c, complex d => a * b - c * d"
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
  registry.add<"subtract_grad", subtract_grad>(kNumbers | kComplex);
  registry.add_for_views<"multiply", multiply>(kReals | kComplex);
  registry.add<"multiply_sr", on_values<false, multiply, In>>(kFloats);
  registry.add<"multiply_grad", multiply_grad>(kReals | kComplex);
  registry.add<"divide_grad", divide_grad>(kNumbers | kComplex);
  registry.add<"atan2", angle_of>(kFloats | kIndices);

  registry.add<"gammaincc_grad", gammaincc_grad>(kFloats);
  registry.add<"lerp_grad", lerp_grad>(kFloats);
  registry.add<"nextafter", next_after>(kFloats);
  registry.add<"bitwise_left_shift", shift<true>>(kIntegers);
  registry.add<"bitwise_right_shift", shift<false>>(kIntegers);
  registry.add<"complex", make_complex>(kFloats);
  registry.add<"complex_grad", make_complex_grad>(kFloats);
  registry.add<"cross", cross>(kNumbers | kComplex);
  registry.add<"cross_grad", cross_grad>(kNumbers | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
