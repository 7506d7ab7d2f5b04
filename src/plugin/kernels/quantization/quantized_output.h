#pragma once

#include "compute/map/map.h"
#include "compute/quantization/levels.formula.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// The last steps of the fused kernels of language models: (y + shift) * smooth, and then, with a positive scale,
// quantisation to int8 or float8, whichever Paddle inferred.
struct QuantizedOutput {
  float scale;
  int rounding;  // 0 rounds ties to even, and 1 away from zero
  float high, low;
  const DenseTensor* shift = nullptr;
  const DenseTensor* smooth = nullptr;

  // `produce` writes y, which without those steps is the output itself and has `dtype`.
  template <class Produce>
  void operator()(const Context& ctx, DataType dtype, Out out, Produce produce) const {
    const View to = ctx.output(out, scale > 0 ? out->dtype() : dtype);
    if (scale <= 0 && shift == nullptr && smooth == nullptr) {
      produce(to);
      return;
    }
    const Temporary y = ctx.temporary(math_type(dtype_of(dtype)), to.shape);
    produce(y);
    const auto row = [&](const DenseTensor* tensor, double fallback) {
      return tensor != nullptr ? Operand(ctx.view(*tensor).flat()) : Operand(fallback);
    };
    if (scale <= 0) {
      compute::map(ctx, "y, shift, smooth => (y + shift) * smooth", {y, row(shift, 0), row(smooth, 1)}, {to});
      return;
    }
    formulas::smooth_quantize call{
        .y = y, .shift = row(shift, 0), .smooth = row(smooth, 1), .gain = scale * high, .low = low, .high = high};
    if (rounding != 0) call.formula = formulas::smooth_quantize::ties_away();
    if (is_float(to.dtype)) call.formula = formulas::smooth_quantize::to_float8();
    compute::map(ctx, call, {.level = to});
  }
};

// The dtype that a kernel with an int32 input computes in.
inline DataType compute_type(In x, Text name) {
  if (x.dtype() != DataType::INT32) return x.dtype();
  require(name == "fp16" || name == "bf16" || name == "fp32",
          "an int32 input needs a compute_dtype of fp16, bf16 or fp32, but got '{}'", name);
  if (name == "fp32") return DataType::FLOAT32;
  return name == "fp16" ? DataType::FLOAT16 : DataType::BFLOAT16;
}

}  // namespace paddle_opencl::plugin
