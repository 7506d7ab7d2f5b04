// Linear layers: a product with its bias.

#include "compute/copy/copy.h"
#include "compute/formula/composer.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/linalg/product.h"

namespace paddle_opencl::plugin {
namespace {

// The bias may be in float32 beside 16-bit operands, which spares its casts.
void linear(const Context& ctx, In x, In weight, In bias, bool transposed, Out out) {
  const Product product{ctx.view(x), ctx.view(weight), false, transposed};
  const View to = ctx.output(out, x.dtype(), product.shape());
  if (to.empty()) return;
  const Temporary rows = product.x.dense() ? Temporary{product.x, nullptr} : compute::cloned(ctx, product.x);
  compute::matmul(ctx, folded(rows, rows.rank() - 1), product.right(product.y),
                  {compute::elementwise("add").formula(), {ctx.view(bias)}}, folded(to, to.rank() - 1));
}

void linear_grad(const Context& ctx, In x, In weight, In bias, In dout, bool transposed, Out dx, Out dweight,
                 Out dbias) {
  const View gradient = ctx.view(dout);
  Product{ctx.view(x), ctx.view(weight), false, transposed}.gradients(ctx, gradient, ctx.output_like(dx, x),
                                                                      ctx.output_like(dweight, weight));
  if (const Output to = ctx.output_like(dbias, bias)) compute::sum_to(ctx, gradient, *to);
}

Product linear_product(const Context& ctx, In x, In y, bool transpose_x, bool transpose_y) {
  return {folded(ctx.view(x), transpose_x ? 1 : x.dims().size() - 1), ctx.view(y), transpose_x, transpose_y};
}

compute::Formula after_bias(compute::Formula activation) {
  compute::Composer composer;
  const std::vector terms{composer.input(), composer.input()};
  return composer.finish({composer.apply(activation, {composer.apply(compute::elementwise("add").formula(), terms)})});
}

// `reserve` keeps the activation's input. The GELU is the tanh form, as in cuBLAS.
void fused_gemm_epilogue(const Context& ctx, In x, In y, In bias, bool transpose_x, bool transpose_y, Text activation,
                         Out out, Out reserve) {
  require(activation == "none" || activation == "relu" || activation == "gelu", "there is no activation '{}'",
          activation);
  const Product product = linear_product(ctx, x, y, transpose_x, transpose_y);
  const View to = ctx.output(out, x.dtype()).reshaped(product.shape());
  const auto multiply = [&](compute::Formula epilogue, const View& into) {
    compute::matmul(ctx, product.left(product.x), product.right(product.y), {epilogue, {ctx.view(bias)}}, into);
  };
  static const auto kRelu = after_bias(compute::elementwise("relu").formula());
  static const auto kGelu = after_bias(compute::elementwise("gelu_tanh").formula());
  if (activation == "none") {
    multiply(compute::elementwise("add").formula(), to);
  } else if (reserve == nullptr) {
    multiply(activation == "relu" ? kRelu : kGelu, to);
  } else {
    const View sums = ctx.output(reserve, x.dtype(), to.shape);
    multiply(compute::elementwise("add").formula(), sums);
    compute::map(
        ctx,
        activation == "relu" ? compute::elementwise("relu").formula() : compute::elementwise("gelu_tanh").formula(),
        {sums}, {to});
  }
}

void fused_gemm_epilogue_grad(const Context& ctx, In x, In y, Maybe reserve, In dout, bool transpose_x,
                              bool transpose_y, Text activation, Out dx, Out dy, Out dbias) {
  const Product product = linear_product(ctx, x, y, transpose_x, transpose_y);
  const View given = ctx.view(dout).reshaped(product.shape());
  Temporary gradient{given, nullptr};
  if (activation != "none") {
    require(static_cast<bool>(reserve), "the activation's input is missing");
    gradient = ctx.temporary(given.dtype, given.shape);
    compute::map(ctx,
                 activation.starts_with("relu") ? compute::elementwise("relu").gradient()
                                                : compute::elementwise("gelu_tanh").gradient(),
                 {ctx.view(*reserve).reshaped(given.shape), given}, {gradient});
  }
  product.gradients(ctx, gradient, ctx.output_like(dx, x), ctx.output_like(dy, y));
  if (dbias != nullptr) compute::sum_to(ctx, gradient, ctx.output(dbias, dout.dtype(), {given.shape[1]}));
}

// This op adds into the gradients that it is given, though Paddle does not declare that, and callers rely on it.
void fused_linear_param_grad_add(const Context& ctx, In x, In dout, Maybe dweight, Maybe dbias, bool multi_precision,
                                 bool has_bias, Out dweight_out, Out dbias_out) {
  const auto accumulate = [&](const View& sums, Maybe old, Out out) {
    if (old) out->ShareDataWith(*old);
    const View to = old ? ctx.view(*old).reshaped(sums.shape)
                        : ctx.output(out, multi_precision ? wide_type(x.dtype()) : x.dtype(), sums.shape);
    compute::map(ctx, compute::elementwise("add").formula(), {sums, ctx.view_or(old, sums.shape, 0)}, {to});
  };
  const View gradient = folded(ctx.view(dout), dout.dims().size() - 1);
  // Both sums come first, since a call whose work-groups are refused runs again.
  const Temporary products = Product{folded(ctx.view(x), x.dims().size() - 1), gradient, true}.unrounded(ctx);
  if (has_bias && dbias_out != nullptr) {
    const Temporary sums = ctx.temporary(math_type(gradient.dtype), {gradient.shape[1]});
    compute::sum_to(ctx, gradient, sums);
    accumulate(sums, dbias, dbias_out);
  }
  accumulate(products, dweight, dweight_out);
}

const KernelGroup kLinearKernels([](Registry& registry) {
  registry.add_for_views<"linear_v2", linear>(kFloats, {.mixed_dtypes = true});
  registry.add_for_views<"linear_v2_grad", linear_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"fused_gemm_epilogue", fused_gemm_epilogue>(kFloats);
  registry.add<"fused_gemm_epilogue_grad", fused_gemm_epilogue_grad>(kFloats);
  registry.add<"fused_linear_param_grad_add", fused_linear_param_grad_add>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
