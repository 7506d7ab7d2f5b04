#pragma once

#include "compute/copy/cast.h"
#include "compute/gemm/matmul.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

inline View transposed(const View& matrices) { return matrices.swapped(matrices.rank() - 2, matrices.rank() - 1); }

// A matrix whose rows are the first `axes` axes.
inline View folded(const View& view, int axes) {
  const auto* middle = view.shape.begin() + std::clamp(axes, 0, view.rank());
  return view.reshaped({compute::product({view.shape.begin(), middle}), compute::product({middle, view.shape.end()})});
}

// How two tensors meet. A vector is a row on the left and a column on the right, and is never transposed.
struct Product {
  View x, y;
  bool transpose_x = false, transpose_y = false;

  View left(const View& like_x) const {
    require(like_x.rank() > 0 && y.rank() > 0, "cannot multiply a 0-d tensor");
    if (like_x.rank() == 1) return like_x.unsqueezed(0);
    return transpose_x ? transposed(like_x) : like_x;
  }

  View right(const View& like_y) const {
    if (like_y.rank() == 1) return like_y.unsqueezed(1);
    return transpose_y ? transposed(like_y) : like_y;
  }

  // With the axes that vectors lack put back.
  View result(View out) const {
    if (y.rank() == 1) out = out.unsqueezed(out.rank());
    return x.rank() == 1 ? out.unsqueezed(out.rank() - 1) : out;
  }

  // The one that Paddle infers does not broadcast the batches.
  Dims shape() const {
    const View a = left(x);
    const View b = right(y);
    Dims sizes = compute::broadcast_shapes({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
    if (x.rank() > 1) sizes.push_back(a.shape[a.rank() - 2]);
    if (y.rank() > 1) sizes.push_back(b.shape.back());
    return sizes;
  }

  void into(const Context& ctx, const View& out, compute::Scaling scaling = {}) const {
    compute::matmul(ctx, left(x), right(y), result(out), scaling);
  }

  // Not yet rounded to a narrow dtype.
  Temporary unrounded(const Context& ctx) const {
    Temporary out = ctx.temporary(working_type(x.dtype), shape());
    into(ctx, out);
    return out;
  }

  void gradients(const Context& ctx, const View& dout, const Output& dx, const Output& dy,
                 compute::Scaling scaling = {}) const {
    const View gradient = result(dout);
    const auto multiply = [&](const View& a, const View& b, const View& c) { compute::matmul(ctx, a, b, c, scaling); };
    if (dx) multiply(gradient, transposed(right(compute::conjugated(ctx, y))), left(dx->reshaped(x.shape)));
    if (dy) multiply(transposed(left(compute::conjugated(ctx, x))), gradient, right(dy->reshaped(y.shape)));
  }
};

}  // namespace paddle_opencl::plugin
