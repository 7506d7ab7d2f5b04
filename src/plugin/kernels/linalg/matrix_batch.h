#pragma once

#include "compute/copy/cast.h"
#include "compute/linalg/factor.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

using compute::Matrices;

// Turns the tensors of one op into Matrices and back. Their leading axes broadcast.
class MatrixBatch {
 public:
  MatrixBatch(const Context& ctx, const Dims& a, const Dims& b)
      : ctx_(ctx), shape_(compute::broadcast_shapes(leading(a), leading(b))) {}
  MatrixBatch(const Context& ctx, In a, In b) : MatrixBatch(ctx, shape_of(a), shape_of(b)) {}
  MatrixBatch(const Context& ctx, In a) : MatrixBatch(ctx, a, a) {}

  // The batch's axes, and then these.
  Dims shape(const Dims& last = {}) const {
    Dims all = shape_;
    for (const int64_t size : last) all.push_back(size);
    return all;
  }

  Matrices of(const View& view) const {
    const Dims sides{view.shape.end() - 2, view.shape.end()};
    Temporary elements{view, nullptr};
    if (view.shape != shape(sides) || view.dtype != working_type(view.dtype) || !view.dense()) {
      elements = ctx_.temporary(working_type(view.dtype), shape(sides));
      compute::cast(ctx_, view.broadcast_to(elements.shape), elements);
    }
    return {ctx_, {elements.reshaped({compute::product(shape_), sides[0], sides[1]}), elements.owner}};
  }
  Matrices of(In tensor) const { return of(ctx_.view(tensor)); }
  Matrices square(In tensor) const {
    Matrices matrices = of(tensor);
    require(matrices.height() == matrices.width(), "needs square matrices, but got shape {}", shape_of(tensor));
    return matrices;
  }
  // A row, or one number, for each matrix.
  Matrices row_of(In tensor) const { return of(ctx_.view(tensor).unsqueezed(tensor.dims().size() - 1)); }
  Matrices number_of(const View& view) const { return of(view.reshaped(shape({1, 1}))); }

  // `last` are the result's own axes, if it is not matrices. Real values get the real form of `dtype`.
  void write(Out out, DataType dtype, const View& values, const std::optional<Dims>& last = std::nullopt) const {
    if (out == nullptr) return;
    if (is_complex(dtype_of(dtype)) && !is_complex(values.dtype)) dtype = wide_type(dtype);
    const View to = ctx_.output(out, dtype, shape(last.value_or(Dims{values.shape.begin() + 1, values.shape.end()})));
    compute::cast(ctx_, values, to.reshaped(values.shape));
  }

  // Sums over the axes along which `model` was broadcast.
  void write_gradient(Out out, In model, const Matrices& values) const {
    if (const Output to = ctx_.output_like(out, model)) sum_into(values, *to);
  }
  void sum_into(const Matrices& values, const View& to) const {
    if (to.size() == values.size()) return compute::cast(ctx_, values, to.reshaped(values.shape));
    compute::sum_to(ctx_, compute::cloned(ctx_, values).reshaped(shape({values.height(), values.width()})), to);
  }

 private:
  friend class Systems;

  static Dims leading(const Dims& shape) {
    require(shape.size() >= 2, "needs matrices, but got shape {}", shape);
    return {shape.begin(), shape.end() - 2};
  }

  const Context& ctx_;
  Dims shape_;
};

// Matrices and their right sides, whose leading axes broadcast. The sides that share a matrix become further columns of
// one system, so that it is neither copied nor factorised for each.
class Systems {
 public:
  Systems(const Context& ctx, const Dims& matrices, const Dims& sides)
      : ctx_(ctx),
        all_(ctx, matrices, sides),
        own_(ctx, matrices, matrices),
        rows_(sides[sides.size() - 2]),
        columns_(sides.back()) {
    const int rank = all_.shape_.size();
    Dims shared;
    for (int axis = 0; axis < rank; ++axis) {
      const int own_axis = axis - rank + own_.shape_.size();
      const bool shares = all_.shape_[axis] != (own_axis < 0 ? 1 : own_.shape_[own_axis]);
      (shares ? shared : order_).push_back(axis);
      if (shares) sharers_ *= all_.shape_[axis];
    }
    order_.push_back(rank);
    for (const int64_t axis : shared) order_.push_back(axis);
    order_.push_back(rank + 1);
  }
  Systems(const Context& ctx, In matrices, In sides) : Systems(ctx, shape_of(matrices), shape_of(sides)) {}

  const MatrixBatch& matrices() const { return own_; }
  // Of the right sides, or of anything else with the solutions' shape.
  Matrices sides(const View& view) const {
    if (sharers_ == 1) return all_.of(view);
    const View moved = view.broadcast_to(shape()).permuted(order_);
    const Temporary joined =
        ctx_.temporary(working_type(view.dtype), {compute::product(own_.shape_), rows_, sharers_ * columns_});
    compute::cast(ctx_, moved, joined.reshaped(moved.shape));
    return {ctx_, joined};
  }
  Matrices sides(In tensor) const { return sides(ctx_.view(tensor)); }

  Dims shape() const { return all_.shape({rows_, columns_}); }
  void write(const Matrices& solutions, const View& to) const {
    if (sharers_ == 1) return compute::cast(ctx_, solutions, to.reshaped(solutions.shape));
    const View moved = to.reshaped(shape()).permuted(order_);
    compute::cast(ctx_, compute::cloned(ctx_, solutions).reshaped(moved.shape), moved);
  }
  void write(const Matrices& solutions, Out out, DataType dtype) const {
    write(solutions, ctx_.output(out, dtype, shape()));
  }
  // The gradient of the right sides, summed over the axes along which they were broadcast.
  void sum_into(const Matrices& gradient, const Output& to) const {
    if (!to) return;
    if (to->size() == gradient.size()) return write(gradient, *to);
    const Temporary whole = ctx_.temporary(gradient.dtype, shape());
    write(gradient, whole);
    compute::sum_to(ctx_, whole, *to);
  }

 private:
  const Context& ctx_;
  MatrixBatch all_, own_;
  int64_t rows_, columns_, sharers_ = 1;
  Dims order_;  // of the solutions' axes in a system: those of the matrices' batch, rows, the shared ones, columns
};

inline double epsilon_of(DType dtype) { return math_type(dtype) == DType::kFloat64 ? 0x1p-52 : 0x1p-23; }

// Waits for the device, to raise an error for a singular matrix.
inline compute::Lu invertible(const Matrices& a) {
  compute::Lu factors = compute::lu(a);
  if (const auto failure = compute::first_failure(a.target(), factors.info)) {
    fail(ErrorKind::kInvalidArgument, "matrix {} of the batch is singular, so it is not invertible: pivot {} is zero",
         failure->matrix, failure->pivot);
  }
  return factors;
}

}  // namespace paddle_opencl::plugin
