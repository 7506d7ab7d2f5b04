// Matrix products, and what is built on them.

#include "compute/gemm/matmul.h"

#include "compute/copy/cast.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/elementwise/apply.h"
#include "plugin/kernels/linalg/bilinear_map.h"
#include "plugin/kernels/linalg/product.h"

namespace paddle_opencl::plugin {
namespace {

// Paddle would promote a real operand beside a complex one, but cannot take the gradient back on a custom device.
DType promoted(In x, In y) {
  const auto [narrow, wide] = std::minmax({dtype_of(x.dtype()), dtype_of(y.dtype())});
  return wide == DType::kComplex64 && narrow == DType::kFloat64 ? DType::kComplex128 : wide;
}

void legacy_matmul(const Context& ctx, In x, In y, bool transpose_x, bool transpose_y, float alpha, Out out) {
  const Temporary left = compute::with_dtype(ctx, ctx.view(x), promoted(x, y));
  const Temporary right = compute::with_dtype(ctx, ctx.view(y), left.dtype);
  const Product product{left, right, transpose_x, transpose_y};
  product.into(ctx, ctx.output(out, paddle_type(left.dtype), product.shape()), {.alpha = alpha});
}

void matmul(const Context& ctx, In x, In y, bool transpose_x, bool transpose_y, Out out) {
  legacy_matmul(ctx, x, y, transpose_x, transpose_y, 1, out);
}

// Has `work(x, y, dout, dx, dy)` run in the promoted dtype.
template <class Work>
void promoted_gradients(const Context& ctx, In x, In y, In dout, Out dx, Out dy, const Work& work) {
  const DType dtype = promoted(x, y);
  const auto widened = [&](In tensor) { return compute::with_dtype(ctx, ctx.view(tensor), dtype); };
  const std::array outputs{ctx.output_like(dx, x), ctx.output_like(dy, y)};
  std::array<std::optional<Temporary>, 2> sums;
  for (int i = 0; i < 2; ++i) {
    const Output& to = outputs.at(i);
    if (to) sums.at(i) = to->dtype == dtype ? Temporary{*to, nullptr} : ctx.temporary(dtype, to->shape);
  }
  work(widened(x), widened(y), widened(dout), sums[0], sums[1]);
  for (int i = 0; i < 2; ++i) {
    if (outputs.at(i)) compute::cast(ctx, *sums.at(i), *outputs.at(i));
  }
}

void legacy_matmul_grad(const Context& ctx, In x, In y, In dout, bool transpose_x, bool transpose_y, float alpha,
                        Out dx, Out dy) {
  promoted_gradients(ctx, x, y, dout, dx, dy,
                     [&](const View& a, const View& b, const View& dc, const Output& da, const Output& db) {
                       Product{a, b, transpose_x, transpose_y}.gradients(ctx, dc, da, db, {.alpha = alpha});
                     });
}

void matmul_grad(const Context& ctx, In x, In y, In dout, bool transpose_x, bool transpose_y, Out dx, Out dy) {
  legacy_matmul_grad(ctx, x, y, dout, transpose_x, transpose_y, 1, dx, dy);
}

Bilinear as_bilinear(const Context& ctx, bool transpose_x, bool transpose_y) {
  const auto scaling = [](bool adds) { return compute::Scaling{.beta = adds ? 1.0 : 0.0}; };
  return {ctx,
          [=, &ctx](const View& x, const View& y, const View& out, bool adds) {
            Product{x, y, transpose_x, transpose_y}.into(ctx, out, scaling(adds));
          },
          [=, &ctx](const View& y, const View& dout, const View& dx, bool adds) {
            Product{dx, y, transpose_x, transpose_y}.gradients(ctx, dout, dx, std::nullopt, scaling(adds));
          },
          [=, &ctx](const View& x, const View& dout, const View& dy, bool adds) {
            Product{x, dy, transpose_x, transpose_y}.gradients(ctx, dout, std::nullopt, dy, scaling(adds));
          }};
}

void matmul_double_grad(const Context& ctx, In x, In y, In dout, Maybe ddx, Maybe ddy, bool transpose_x,
                        bool transpose_y, Out dx, Out dy, Out ddout) {
  as_bilinear(ctx, transpose_x, transpose_y).double_grad({x, y, dout, ddx, ddy}, dx, dy, ddout);
}

void matmul_triple_grad(const Context& ctx, In x, In y, In dout, Maybe ddx, Maybe ddy, Maybe d_dx, Maybe d_dy,
                        Maybe d_ddout, bool transpose_x, bool transpose_y, Out d_x, Out d_y, Out d_dout, Out d_ddx,
                        Out d_ddy) {
  as_bilinear(ctx, transpose_x, transpose_y)
      .triple_grad({x, y, dout, ddx, ddy}, d_dx, d_dy, d_ddout, d_x, d_y, d_dout, d_ddx, d_ddy);
}

void bmm(const Context& ctx, In x, In y, Out out) { matmul(ctx, x, y, false, false, out); }

void bmm_grad(const Context& ctx, In x, In y, In dout, Out dx, Out dy) {
  matmul_grad(ctx, x, y, dout, false, false, dx, dy);
}

// In a Kronecker product each axis of x is followed by that of y. Axes of size 1 are left out.
struct Kronecker {
  Dims x, y, both;

  Kronecker(In left, In right) {
    Dims a = shape_of(left);
    Dims b = shape_of(right);
    while (a.size() < b.size()) a.insert(0, 1);
    while (b.size() < a.size()) b.insert(0, 1);
    for (int i = 0; i < 2 * a.size(); ++i) {
      const int64_t size = (i % 2 == 0 ? a : b)[i / 2];
      if (size == 1) continue;
      both.push_back(size);
      x.push_back(i % 2 == 0 ? size : 1);
      y.push_back(i % 2 == 0 ? 1 : size);
    }
  }
};

void kron(const Context& ctx, In x, In y, Out out) {
  const Kronecker axes(x, y);
  const Temporary left = compute::with_dtype(ctx, ctx.view(x), promoted(x, y));
  const Temporary right = compute::with_dtype(ctx, ctx.view(y), left.dtype);
  compute::map(ctx, compute::elementwise("multiply").formula(left.dtype),
               {left.reshaped(axes.x), right.reshaped(axes.y)},
               {ctx.output(out, paddle_type(left.dtype)).reshaped(axes.both)});
}

void kron_grad(const Context& ctx, In x, In y, In dout, Out dx, Out dy) {
  const Kronecker axes(x, y);
  promoted_gradients(
      ctx, x, y, dout, dx, dy, [&](const View& a, const View& b, const View& dc, const Output& da, const Output& db) {
        const compute::Operands inputs{dc.reshaped(axes.both), a.reshaped(axes.x), b.reshaped(axes.y)};
        if (da)
          compute::sum_to(ctx, elementwise("multiply").gradient(inputs[0].view.dtype, 0), inputs, da->reshaped(axes.x));
        if (db)
          compute::sum_to(ctx, elementwise("multiply").gradient(inputs[0].view.dtype, 1), inputs, db->reshaped(axes.y));
      });
}

void matmul_with_flatten(const Context& ctx, In x, In y, int x_axes, int y_axes, Out out) {
  const Product product{folded(ctx.view(x), x_axes), folded(ctx.view(y), y_axes)};
  product.into(ctx, ctx.output(out, x.dtype()).reshaped(product.shape()));
}

void matmul_with_flatten_grad(const Context& ctx, In x, In y, In dout, int x_axes, int y_axes, Out dx, Out dy) {
  const Product product{folded(ctx.view(x), x_axes), folded(ctx.view(y), y_axes)};
  product.gradients(ctx, ctx.view(dout).reshaped(product.shape()), ctx.output_like(dx, x), ctx.output_like(dy, y));
}

Product along_last(const Context& ctx, In x, In y) {
  const View left = ctx.view(x).with_rank(1);
  return {left.unsqueezed(left.rank() - 1), ctx.view(y).with_rank(1).unsqueezed(left.rank())};
}

void dot(const Context& ctx, In x, In y, Out out) {
  const Product product = along_last(ctx, x, y);
  product.into(ctx, ctx.output(out, x.dtype()).reshaped(product.shape()));
}

void dot_grad(const Context& ctx, In x, In y, In dout, Out dx, Out dy) {
  const Product product = along_last(ctx, x, y);
  product.gradients(ctx, ctx.view(dout).reshaped(product.shape()), ctx.output_like(dx, x), ctx.output_like(dy, y));
}

// With a beta of 0, not even a NaN in the input counts.
void addmm(const Context& ctx, In input, In x, In y, float beta, float alpha, Out out) {
  const Temporary product = Product{ctx.view(x), ctx.view(y)}.unrounded(ctx);
  const View addend = ctx.view(input);
  compute::map(ctx, "product, input, beta, alpha => alpha * product + where(beta == 0, 0, beta * input)",
               {product, addend, beta, alpha}, {ctx.output(out, x.dtype(), product.shape)});
}

void addmm_grad(const Context& ctx, In input, In x, In y, In dout, float alpha, float beta, Out dinput, Out dx,
                Out dy) {
  Product{ctx.view(x), ctx.view(y)}.gradients(ctx, ctx.view(dout), ctx.output_like(dx, x), ctx.output_like(dy, y),
                                              {.alpha = alpha});
  if (const Output to = ctx.output_like(dinput, input))
    compute::sum_to(ctx, "d, beta => d * beta", {ctx.view(dout), beta}, *to);
}

// out[b, o] = x[b] weight[o] y[b], through the products of each x and y.
Temporary outer_products(const Context& ctx, In x, In y) {
  const Temporary pairs = compute::mapped(ctx, compute::elementwise("multiply").formula(),
                                          {ctx.view(x).unsqueezed(2), ctx.view(y).unsqueezed(1)}, dtype_of(x.dtype()));
  return {folded(pairs, 1), pairs.owner};
}

void bilinear(const Context& ctx, In x, In y, In weight, Maybe bias, Out out) {
  const Temporary sums = Product{outer_products(ctx, x, y), folded(ctx.view(weight), 1), false, true}.unrounded(ctx);
  compute::map(ctx, compute::elementwise("add").formula(), {sums, ctx.view_or(bias, {sums.shape[1]}, 0)},
               {ctx.output(out, x.dtype(), sums.shape)});
}

void bilinear_grad(const Context& ctx, In x, In y, In weight, In dout, Out dx, Out dy, Out dweight, Out dbias) {
  const View gradient = ctx.view(dout);
  if (const Output to = ctx.output_like(dweight, weight)) {
    Product{gradient, outer_products(ctx, x, y), true}.into(ctx, folded(*to, 1));
  }
  if (dbias != nullptr) compute::sum_to(ctx, gradient, ctx.output(dbias, x.dtype(), {1, gradient.shape[1]}));
  const Temporary dpairs = Product{gradient, folded(ctx.view(weight), 1)}.unrounded(ctx);
  const compute::Operands inputs{dpairs.reshaped({x.dims()[0], x.dims()[1], y.dims()[1]}), ctx.view(x).unsqueezed(2),
                                 ctx.view(y).unsqueezed(1)};
  if (const Output to = ctx.output_like(dx, x))
    compute::sum_to(ctx, elementwise("multiply").gradient(inputs[0].view.dtype, 0), inputs, to->unsqueezed(2));
  if (const Output to = ctx.output_like(dy, y))
    compute::sum_to(ctx, elementwise("multiply").gradient(inputs[0].view.dtype, 1), inputs, to->unsqueezed(1));
}

const KernelGroup kMatmulKernels([](Registry& registry) {
  constexpr DTypes kMultipliable = kFloats | kIndices | kComplex;
  registry.add_for_views<"matmul", matmul>(kMultipliable, {.mixed_dtypes = true});
  registry.add_for_views<"matmul_grad", matmul_grad>(kFloats | kComplex, {.mixed_dtypes = true});
  registry.add<"legacy_matmul", legacy_matmul>(kFloats);
  registry.add<"legacy_matmul_grad", legacy_matmul_grad>(kFloats);
  registry.add<"matmul_double_grad", matmul_double_grad>(kFloats | kComplex);
  registry.add<"matmul_triple_grad", matmul_triple_grad>(kFloats | kComplex);
  registry.add_for_views<"bmm", bmm>(kMultipliable);
  registry.add_for_views<"bmm_grad", bmm_grad>(kFloats | kComplex);
  registry.add<"matmul_with_flatten", matmul_with_flatten>(kFloats);
  registry.add<"matmul_with_flatten_grad", matmul_with_flatten_grad>(kFloats);
  registry.add<"kron", kron>(kMultipliable, {.mixed_dtypes = true});
  registry.add<"kron_grad", kron_grad>(kMultipliable, {.mixed_dtypes = true});
  registry.add<"dot", dot>(kMultipliable);
  registry.add<"dot_grad", dot_grad>(kMultipliable);
  registry.add<"addmm", addmm>(kFloats);
  registry.add<"addmm_grad", addmm_grad>(kFloats);
  registry.add<"baddbmm", addmm>(kFloats);
  registry.add<"baddbmm_grad", addmm_grad>(kFloats);
  registry.add<"mv", bmm>(kFloats);
  registry.add<"mv_grad", bmm_grad>(kFloats);
  registry.add<"bilinear", bilinear>(kFloats);
  registry.add<"bilinear_grad", bilinear_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
