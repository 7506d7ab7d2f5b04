#pragma once

#include "compute/copy/cast.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "compute/normalization/norm.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// The steps that Paddle's fused transformer layers share. Tokens are the rows of matrices.

inline void refuse_ring(int ring) {
  if (ring != -1) fail(ErrorKind::kUnsupported, "ring_id is not supported; fleet's parallel layers share a model out");
}

// For an output in which CUDA's kernel keeps a step that ours does not.
inline void leave_empty(const Context& ctx, std::initializer_list<Out> outputs, DataType dtype) {
  for (Out out : outputs) {
    if (out != nullptr) ctx.output(out, dtype, {0});
  }
}

inline Operand row_or(const Context& ctx, const DenseTensor* row, double fallback) {
  return row != nullptr ? Operand(ctx.view(*row).flat()) : Operand(fallback);
}

struct LinearLayer {
  const Context& ctx;
  View weight;  // [inputs, outputs]
  const DenseTensor* bias = nullptr;
  double scale = 1;  // of the product

  // Without the bias.
  Temporary unrounded(const View& x) const {
    Temporary sums = ctx.temporary(math_type(x.dtype), {x.shape[0], weight.shape[1]});
    compute::matmul(ctx, x, weight, sums, {.alpha = scale});
    return sums;
  }

  void operator()(const View& x, const View& y) const {
    bias != nullptr ? compute::add(ctx, unrounded(x), ctx.view(*bias).flat(), y)
                    : compute::matmul(ctx, x, weight, y, {.alpha = scale});
  }

  // `dweight` is the gradient's storage, as `weight` sees its own.
  void parameters_grad(const View& x, const View& dy, const Output& dweight, Out dbias) const {
    if (dweight) compute::matmul(ctx, x.swapped(0, 1), dy, *dweight, {.alpha = scale});
    if (bias != nullptr && dbias != nullptr) compute::sum_to(ctx, dy, ctx.output_like(dbias, *bias)->flat());
  }

  void input_grad(const View& dy, const View& dx, bool adds = false) const {
    compute::matmul(ctx, dy, weight.swapped(0, 1), dx, {.alpha = scale, .beta = adds ? 1.0 : 0.0});
  }
};

struct RowNorm {
  const Context& ctx;
  const DenseTensor *scale, *bias;
  double epsilon;

  compute::Norm of(const View& x) const {
    return {.x = x,
            .axes = compute::only_axis(1),
            .scale = row_or(ctx, scale, 1),
            .bias = row_or(ctx, bias, 0),
            .epsilon = epsilon};
  }
};

}  // namespace paddle_opencl::plugin
