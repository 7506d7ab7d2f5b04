// Diagonals and triangles of matrices.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "compute/scan/nonzero.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Triangle;

// A triangle's gradient is the same triangle of the gradient.
void tril_triu(const Context& ctx, In x, int diagonal, bool lower, Out out) {
  const View from = ctx.view(x);
  compute::keep_triangle(ctx, from, ctx.output(out, x.dtype(), from.shape), lower ? Triangle::kLower : Triangle::kUpper,
                         diagonal);
}

template <bool Lower>
void triangle(const Context& ctx, In x, int diagonal, Out out) {
  tril_triu(ctx, x, diagonal, Lower, out);
}

View diagonal_of(const View& view, int64_t offset, int a, int b) {
  return view.diagonal(normalize_axis(a, view.rank()), normalize_axis(b, view.rank()), offset);
}

void diagonal(const Context& ctx, In x, int offset, int a, int b, Out out) {
  const View from = diagonal_of(ctx.view(x), offset, a, b);
  compute::copy(ctx, from, ctx.output(out, x.dtype(), from.shape));
}

void diagonal_grad(const Context& ctx, In x, In dout, int offset, int a, int b, Out dx) {
  compute::copy(ctx, ctx.view(dout), diagonal_of(ctx.zeros(dx, dout.dtype(), x), offset, a, b));
}

// A vector becomes a matrix, and a matrix a vector.
void diag(const Context& ctx, In x, int offset, float padding, Out out) {
  if (x.dims().size() == 2) {
    diagonal(ctx, x, offset, 0, 1, out);
    return;
  }
  const View to = ctx.output(out, x.dtype(), Dims::filled(2, x.numel() + std::abs(offset)));
  fill_with(ctx, to, padding);
  compute::copy(ctx, ctx.view(x), to.diagonal(0, 1, offset));
}

void diag_grad(const Context& ctx, In x, In dout, int offset, Out dx) {
  if (x.dims().size() == 2) {
    diagonal_grad(ctx, x, dout, offset, 0, 1, dx);
    return;
  }
  compute::copy(ctx, ctx.view(dout).diagonal(0, 1, offset), ctx.output(dx, dout.dtype(), shape_of(x)).flat());
}

// With `wrap`, a tall matrix starts a new diagonal one row below the end of each.
void fill_diagonal(const Context& ctx, In x, float value, int offset, bool wrap, Out out) {
  require(x.dims().size() >= 2, "needs at least 2 axes, but got shape {}", shape_of(x));
  const View whole = ctx.output_from(out, x);
  if (whole.rank() > 2) {  // a cube, whose last index alone has the offset
    View line = whole;
    while (line.rank() > 2) line = line.diagonal(0, 1).moved(line.rank() - 2, 0);
    fill_with(ctx, line.diagonal(0, 1, offset), value);
    return;
  }
  const int64_t side = whole.shape[1];
  for (int64_t top = 0; top < whole.shape[0] && (wrap || top == 0); top += side + 1) {
    fill_with(ctx, whole.sliced(0, top, std::min(side, whole.shape[0] - top)).diagonal(0, 1, offset), value);
  }
}

void fill_diagonal_grad(const Context& ctx, In dout, float /*value*/, int offset, bool wrap, Out dx) {
  fill_diagonal(ctx, dout, 0, offset, wrap, dx);
}

void fill_diagonal_tensor(const Context& ctx, In x, In values, int64_t offset, int a, int b, Out out) {
  const View to = diagonal_of(ctx.output_from(out, x), offset, a, b);
  require(values.numel() == to.size(), "values of shape {} do not fill a diagonal of shape {}", shape_of(values),
          to.shape);
  compute::copy(ctx, ctx.view(values).reshaped(to.shape), to);
}

void fill_diagonal_tensor_grad(const Context& ctx, In dout, int64_t offset, int a, int b, Out dx) {
  if (dx != nullptr) compute::zero(ctx, diagonal_of(ctx.output_from(dx, dout), offset, a, b));
}

void diag_embed(const Context& ctx, In x, int offset, int a, int b, Out out) {
  const View to = ctx.output(out, x.dtype());
  compute::zero(ctx, to);
  compute::copy(ctx, ctx.view(x), diagonal_of(to, offset, a, b));
}

void trace(const Context& ctx, In x, int offset, int a, int b, Out out) {
  const View from = diagonal_of(ctx.view(x), offset, a, b), to = ctx.output(out, x.dtype());
  compute::sum_to(ctx, from, to.unsqueezed(to.rank()));
}

void trace_grad(const Context& ctx, In x, In dout, int offset, int a, int b, Out dx) {
  const View from = ctx.view(dout);
  compute::copy(ctx, from.unsqueezed(from.rank()), diagonal_of(ctx.zeros(dx, dout.dtype(), x), offset, a, b));
}

template <bool Lower>
void triangle_indices(const Context& ctx, int rows, int columns, int offset, DataType dtype, Out out) {
  const Temporary inside = ctx.temporary(DType::kBool, {rows, columns});
  const int64_t sign = Lower ? 1 : -1;
  compute::map(ctx, "distance => distance >= 0", {Operand::position(inside.shape, {sign, -sign}, sign * offset)},
               {inside});
  const Temporary found = compute::nonzero_coordinates(ctx, inside);
  compute::cast(ctx, found.swapped(0, 1), ctx.output(out, dtype, {2, found.shape[0]}));
}

const KernelGroup kDiagonalKernels([](Registry& registry) {
  registry.add<"tril", triangle<true>>(kAllTypes);
  registry.add<"tril_grad", triangle<true>>(kAllTypes);
  registry.add<"triu", triangle<false>>(kAllTypes);
  registry.add<"triu_grad", triangle<false>>(kAllTypes);
  registry.add<"tril_triu", tril_triu>(kAllTypes);
  registry.add<"tril_triu_grad", tril_triu>(kAllTypes);
  registry.add<"diagonal", diagonal>(kAllTypes);
  registry.add<"diagonal_grad", diagonal_grad>(kAllTypes);
  registry.add<"diag", diag>(kAllTypes);
  registry.add<"diag_grad", diag_grad>(kAllTypes);
  registry.add<"fill_diagonal", fill_diagonal>(kAllTypes);
  registry.add<"fill_diagonal_grad", fill_diagonal_grad>(kAllTypes);
  registry.add<"fill_diagonal_tensor", fill_diagonal_tensor>(kAllTypes);
  registry.add<"fill_diagonal_tensor_grad", fill_diagonal_tensor_grad>(kAllTypes);
  registry.add<"diag_embed", diag_embed>(kAllTypes);
  registry.add<"trace", trace>(kNumbers | kComplex);
  registry.add<"trace_grad", trace_grad>(kNumbers | kComplex);
  registry.add<"tril_indices", triangle_indices<true>>(kIndices);
  registry.add<"triu_indices", triangle_indices<false>>(kIndices);
});

}  // namespace
}  // namespace paddle_opencl::plugin
