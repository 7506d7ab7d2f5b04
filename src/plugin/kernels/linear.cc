#include "compute/gemm/matmul.h"
#include "plugin/kernels/groups.h"

namespace paddle_opencl::plugin {
namespace {

View transposed(const View& matrices) { return matrices.swapped(matrices.rank() - 2, matrices.rank() - 1); }

// A vector is a row on the left and a column on the right, and is never transposed.
View left_matrices(const View& x, bool transpose) {
  require(x.rank() > 0, "cannot multiply a 0-d tensor");
  if (x.rank() == 1) return x.unsqueezed(0);
  return transpose ? transposed(x) : x;
}

View right_matrices(const View& y, bool transpose) {
  return y.rank() == 1 ? y.unsqueezed(1) : left_matrices(y, transpose);
}

// The product with the axes that vectors lack put back.
View product_matrices(View out, const DenseTensor& x, const DenseTensor& y) {
  if (y.dims().size() == 1) out = out.unsqueezed(out.rank());
  return x.dims().size() == 1 ? out.unsqueezed(out.rank() - 1) : out;
}

void matmul(const Context& ctx, const DenseTensor& x, const DenseTensor& y, bool transpose_x, bool transpose_y,
            DenseTensor* out) {
  const View left = left_matrices(ctx.view(x), transpose_x);
  const View right = right_matrices(ctx.view(y), transpose_y);
  // The shape that Paddle infers does not broadcast the batches.
  const auto batch = [](const View& view) { return Dims(view.shape.begin(), view.shape.end() - 2); };
  Dims shape = compute::broadcast_shapes(batch(left), batch(right));
  if (x.dims().size() > 1) shape.push_back(left.shape[left.rank() - 2]);
  if (y.dims().size() > 1) shape.push_back(right.shape.back());
  compute::matmul(ctx, left, right, product_matrices(ctx.output(out, x.dtype(), shape), x, y));
}

void matmul_grad(const Context& ctx, const DenseTensor& x, const DenseTensor& y, const DenseTensor& dout,
                 bool transpose_x, bool transpose_y, DenseTensor* dx, DenseTensor* dy) {
  const View gradient = product_matrices(ctx.view(dout), x, y);
  if (const Output to = ctx.output_like(dx, x)) {
    compute::matmul(ctx, gradient, transposed(right_matrices(ctx.view(y), transpose_y)),
                    left_matrices(*to, transpose_x));
  }
  if (const Output to = ctx.output_like(dy, y)) {
    compute::matmul(ctx, transposed(left_matrices(ctx.view(x), transpose_x)), gradient,
                    right_matrices(*to, transpose_y));
  }
}

}  // namespace

void add_linear_kernels(Registry& registry) {
  registry.add<"matmul", matmul>(kFloats | kTypes<DataType::INT32, DataType::INT64>);
  registry.add<"matmul_grad", matmul_grad>(kFloats);
}

}  // namespace paddle_opencl::plugin
