// Linear layers with weights of 8 or 4 bits. Their layout is our own, whatever `arch` asks for.

#include "compute/copy/cast.h"
#include "compute/gemm/contract.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

int bits_of(Text name) {
  if (name == "int4" || name == "weight_only_int4") return 4;
  if (name == "int8" || name == "weight_only_int8" || name == "llm.int8") return 8;
  fail(ErrorKind::kUnsupported, "'{}' is not supported: weights can be int8 or int4", name);
}

compute::Quantized quantized(const View& values, const View& scales, int bits, int group) {
  require(values.dtype == DType::kInt8 && values.rank() == 2, "the weight must be an int8 matrix from weight_quantize");
  require(group == -1 || (group > 0 && group % 16 == 0), "group_size must be -1, 64 or 128, but is {}", group);
  compute::Quantized result{
      .values = values, .bits = bits, .group = group > 0 ? group : std::max<int64_t>(values.shape[1], 1)};
  const Dims shape{group > 0 ? compute::ceil_div(result.depth(), group) : 1, result.columns()};
  require(scales.size() == product(shape), "an int{} weight {} with group_size={} needs scales {}, but got {}", bits,
          values.shape, group, shape, scales.shape);
  result.scales = scales.reshaped(shape);
  return result;
}

void weight_quantize(const Context& ctx, In x, Text algorithm, int /*arch*/, int group, Out values, Out scales) {
  compute::quantize(
      ctx, ctx.view(x),
      quantized(ctx.output(values, DataType::INT8), ctx.output(scales, x.dtype()), bits_of(algorithm), group));
}

void weight_dequantize(const Context& ctx, In values, In scales, Text algorithm, int group, Out out) {
  const compute::Quantized from = quantized(ctx.view(values), ctx.view(scales), bits_of(algorithm), group);
  compute::dequantize(ctx, from, ctx.output(out, scales.dtype(), {from.depth(), from.columns()}));
}

void weight_only_linear(const Context& ctx, In x, In values, Maybe bias, In scales, Text type, int /*arch*/, int group,
                        Out out) {
  const compute::Quantized weights = quantized(ctx.view(values), ctx.view(scales), bits_of(type), group);
  const View to = ctx.output(out, x.dtype()).matrix();
  const Temporary sums = bias ? ctx.temporary(math_type(to.dtype), to.shape) : Temporary{to, nullptr};
  compute::contract(ctx, ctx.view(x).matrix(), weights, sums);
  if (bias) compute::add(ctx, sums, ctx.view(*bias), to);
}

void weight_only_linear_grad(const Context& ctx, In x, In values, Maybe /*bias*/, In scales, In dout, Text type,
                             int /*arch*/, int group, Out dx) {
  const compute::Quantized from = quantized(ctx.view(values), ctx.view(scales), bits_of(type), group);
  const Temporary weights = ctx.temporary(dtype_of(dout.dtype()), {from.columns(), from.depth()});
  compute::dequantize(ctx, from, weights.swapped(0, 1));
  compute::matmul(ctx, ctx.view(dout).matrix(), weights, ctx.output(dx, dout.dtype(), shape_of(x)).matrix());
}

// Activations stay as they are, so none needs to be set apart as an outlier.
void llm_int8_linear(const Context& ctx, In x, In values, Maybe bias, In scales, float /*threshold*/, Out out) {
  weight_only_linear(ctx, x, values, bias, scales, "int8", 0, -1, out);
}

void apply_per_channel_scale(const Context& ctx, In x, In scales, Out out) {
  compute::map(ctx, "x, y => x * y", {ctx.view(x), ctx.view(scales)}, {ctx.output_like(out, x)});
}

const KernelGroup kWeightOnlyKernels([](Registry& registry) {
  registry.add<"weight_quantize", weight_quantize>(kFloats);
  registry.add<"weight_dequantize", weight_dequantize>(kFloats, {.mixed_dtypes = true});
  registry.add<"weight_only_linear", weight_only_linear>(kFloats, {.mixed_dtypes = true});
  registry.add<"weight_only_linear_grad", weight_only_linear_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"llm_int8_linear", llm_int8_linear>(kFloats, {.mixed_dtypes = true});
  registry.add<"apply_per_channel_scale", apply_per_channel_scale>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
