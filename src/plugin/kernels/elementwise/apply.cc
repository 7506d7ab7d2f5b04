#include "plugin/kernels/elementwise/apply.h"

namespace paddle_opencl::plugin {

DataType result_type(ElementwiseOp::Result result, DataType input) {
  using enum ElementwiseOp::Result;
  if (result == kBool) return DataType::BOOL;
  if (result == kReal && is_complex(dtype_of(input))) return wide_type(input);
  return result == kToFloat && is_integral(dtype_of(input)) ? DataType::FLOAT32 : input;
}

void run_value(const Context& ctx, const compute::Target& target, const ElementwiseOp& op, In x,
               const compute::Operands& operands, Out out) {
  const DataType dtype = result_type(op.result, x.dtype());
  const DType working = dtype_of(op.result == ElementwiseOp::Result::kToFloat ? dtype : x.dtype());
  if (dtype != x.dtype()) ctx.separate(out, x);
  compute::map(target, op.formula(working), operands, {ctx.output(out, dtype, common_shape(operands))},
               math_type(working));
}

void run_gradient(const Context& ctx, const ElementwiseOp& op, In first, const compute::Operands& operands, Out dx) {
  compute::map(ctx, op.gradient(dtype_of(first.dtype())), operands,
               {ctx.output(dx, first.dtype(), common_shape(operands))});
}

View BinaryGradients::aligned(View view) const {
  while (axis_ >= 0 && view.rank() + axis_ < dout_view_.rank()) view = view.unsqueezed(view.rank());
  return view;
}

View BinaryGradients::output(Out gradient, In input) const {
  if (input.dims() != dout_.dims()) ctx_.separate(gradient, dout_);
  return aligned(ctx_.output(gradient, input.dtype(), shape_of(input)));
}

void BinaryGradients::write(const ElementwiseOp& op, int tensor, const compute::Operands& operands, In input,
                            Out gradient) const {
  if (gradient != nullptr)
    compute::sum_to(ctx_, op.gradient(dtype_of(input.dtype()), tensor), operands, output(gradient, input));
}

void BinaryGradients::write_both(const ElementwiseOp& op, In a, In b, Out da, Out db) const {
  const compute::Operands operands{dout_view_, aligned(ctx_.view(a)), aligned(ctx_.view(b))};
  write(op, 1, operands, b, db);
  write(op, 0, operands, a, da);
}

}  // namespace paddle_opencl::plugin
