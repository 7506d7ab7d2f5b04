#pragma once

// Kernels that run a row of the table of elementwise ops.

#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/registry.h"

namespace paddle_opencl::plugin {

using compute::elementwise;
using compute::ElementwiseOp;

DataType result_type(ElementwiseOp::Result result, DataType input);

inline Operand operand(const Context& ctx, In tensor, DataType /*beside*/) { return ctx.view(tensor); }
inline Operand operand(const Context& /*ctx*/, const Scalar& attribute, DataType beside) {
  return number(attribute, beside);
}

// The operands are the formula's parameters, of which x is the first. `target` may batch for the context.
void run_value(const Context& ctx, const compute::Target& target, const ElementwiseOp& op, In x,
               const compute::Operands& operands, Out out);
void run_gradient(const Context& ctx, const ElementwiseOp& op, In first, const compute::Operands& operands, Out dx);

// The same as Paddle's kernels, where `Rest` are the arguments between the first tensor and the result.
template <Name Op, class... Rest>
void apply(const Context& ctx, In x, Rest... rest, Out out) {
  run_value(ctx, ctx, elementwise(Op.view()), x, {ctx.view(x), operand(ctx, rest, x.dtype())...}, out);
}

template <Name Op, class... Rest>
void apply_grad(const Context& ctx, In first, Rest... rest, Out dx) {
  run_gradient(ctx, elementwise(Op.view()), first, {ctx.view(first), operand(ctx, rest, first.dtype())...}, dx);
}

// The gradients of an op on two broadcast tensors.
class BinaryGradients {
 public:
  // The legacy attribute `axis` says where the shorter shape starts within the longer; -1 aligns their ends.
  BinaryGradients(const Context& ctx, In dout, int axis = -1)
      : ctx_(ctx), dout_(dout), dout_view_(ctx.view(dout)), axis_(axis) {}

  const View& dout() const { return dout_view_; }
  View aligned(View view) const;
  // A gradient may come in the storage of dout, which suits only one of the same shape that is written last.
  View output(Out gradient, In input) const;
  // Sums the gradient's formula for one tensor of the op over the axes along which that was broadcast.
  void write(const ElementwiseOp& op, int tensor, const compute::Operands& operands, In input, Out gradient) const;
  void write_both(const ElementwiseOp& op, In a, In b, Out da, Out db) const;

 private:
  const Context& ctx_;
  In dout_;
  View dout_view_;
  int axis_;
};

// `dtypes`, and the complex ones if there is a formula for them.
constexpr DTypes with_complex(const compute::Formulas& forms, DTypes dtypes) {
  return forms.complex.empty() ? dtypes : dtypes | kComplex;
}

}  // namespace paddle_opencl::plugin
