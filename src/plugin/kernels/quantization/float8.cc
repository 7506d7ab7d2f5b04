// Matrices of float8 values with a scale for each block, and their products.

#include "compute/quantization/float8.h"

#include <numeric>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/blocks.h"
#include "compute/gemm/matmul.h"
#include "compute/map/gated.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::ceil_div;
using compute::kScaleBlock;

constexpr DataType kE4M3 = DataType::FLOAT8_E4M3FN;

// Paddle may infer more scales than there are blocks.
View zeroed(const Context& ctx, Out scales, DataType dtype) {
  const View all = ctx.output(scales, dtype);
  compute::zero(ctx, all);
  return all;
}

void fp8_quant_blockwise(const Context& ctx, In x, float least, bool by_row, bool transposes, bool scales_transposed,
                         bool only_transposed, bool /*e5m2, which Paddle refuses*/, bool power_of_two,
                         bool packs_scales, Out values, Out scales, Out transposed_values, Out transposed_scales) {
  require(x.dims().size() == 2, "x must be a matrix, but has shape {}", shape_of(x));
  const int64_t block_rows = by_row ? 1 : kScaleBlock;
  const auto quantize = [&](bool wanted, const View& from, Out to, Out to_scales) {
    if (!wanted) {
      ctx.output(to, kE4M3, {0});
      ctx.output(to_scales, DataType::FLOAT32, {0});
      return;
    }
    const View result = ctx.output(to, kE4M3, from.shape);
    const View stored = zeroed(ctx, to_scales, packs_scales ? DataType::INT32 : DataType::FLOAT32)
                            .swapped(0, scales_transposed ? 1 : 0);
    if (!packs_scales) {
      compute::quantize_blocks(ctx, from, {result, stored, block_rows}, {power_of_two, least});
      return;
    }
    if (stored.empty()) return;
    const Temporary apart =
        compute::zeros(ctx, DType::kFloat32, {ceil_div(from.shape[0], block_rows), 4 * stored.shape[1]});
    compute::quantize_blocks(ctx, from, {result, apart, block_rows}, {true, least});
    // Packed scales are repeated for each row.
    for (const compute::Blocks& rows : compute::blocks_of(from.shape[0], block_rows)) {
      compute::pack_scales(ctx, rows.of_blocks(apart, 0), rows.of_elements(stored, 0));
    }
  };
  quantize(!transposes || !only_transposed, ctx.view(x), values, scales);
  quantize(transposes, ctx.view(x).swapped(0, 1), transposed_values, transposed_scales);
}

Temporary scales_of(const Context& ctx, In scales) {
  const View given = ctx.view(scales).matrix();
  return given.dtype == DType::kInt32 ? compute::unpack_scales(ctx, given) : Temporary{given, nullptr};
}

void fused_act_dequant(const Context& ctx, In x, In scales, Out out) {
  compute::dequantize_blocks(ctx, {ctx.view(x).matrix(), scales_of(ctx, scales)},
                             ctx.output(out, DataType::BFLOAT16, shape_of(x)).matrix());
}

template <bool kTransposes>
void stack_quant(const Context& ctx, Ins xs, Out values, Out scales) {
  const View all_values = ctx.output(values, kE4M3).split(0, std::ssize(xs));
  const View all_scales = ctx.output(scales, DataType::FLOAT32).split(0, std::ssize(xs));
  for (int64_t i = 0; i < std::ssize(xs); ++i) {
    compute::quantize_blocks(ctx, ctx.view(*xs[i]).swapped(0, kTransposes ? 1 : 0),
                             {all_values.at(0, i), all_scales.at(0, i), kScaleBlock}, {});
  }
}

// Each expert's rows of x become the columns of a matrix of its own.
void split_transposed(const Context& ctx, const View& x, const IntArray& counts, bool power_of_two, const Outs& values,
                      const Outs& scales) {
  const std::vector<int64_t>& all = counts.GetData();
  require(std::reduce(all.begin(), all.end()) == x.shape[0], "tokens_per_expert must add up to {}", x.shape[0]);
  int64_t start = 0;
  for (size_t i = 0; i < all.size(); start += all[i++]) {
    const View from = x.sliced(0, start, all[i]).swapped(0, 1);
    const View to_scales = ctx.output(scales.at(i), DataType::FLOAT32, {ceil_div(all[i], kScaleBlock), x.shape[1]});
    compute::quantize_blocks(ctx, from, {ctx.output(values.at(i), kE4M3, from.shape), to_scales.swapped(0, 1)},
                             {power_of_two});
  }
}

// NOLINTBEGIN(*-value-param): Paddle's signature
void fused_transpose_split_quant(const Context& ctx, In x, Maybe x_scales, const IntArray& counts, bool power_of_two,
                                 Outs values, Outs scales) {
  Temporary from{ctx.view(x), nullptr};
  if (x_scales) {
    from = ctx.temporary(DType::kFloat32, from.shape);
    compute::dequantize_blocks(ctx, {ctx.view(x), scales_of(ctx, *x_scales)}, from);
  }
  split_transposed(ctx, from, counts, power_of_two, values, scales);
}

// x is [devices, local experts, capacity, features].
void fused_transpose_wlch_split_quant(const Context& ctx, In x, const IntArray& counts, bool power_of_two, Outs values,
                                      Outs scales) {
  split_transposed(ctx, compute::cloned(ctx, ctx.view(x).swapped(0, 1)).matrix(), counts, power_of_two, values, scales);
}
// NOLINTEND(*-value-param)

void fused_weighted_swiglu_act_quant(const Context& ctx, In x, Maybe weights, bool power_of_two, Out values,
                                     Out scales) {
  const auto [gates, others] = compute::gates_and_values(ctx.view(x).matrix());
  const Temporary y = ctx.temporary(DType::kFloat32, gates.shape);
  compute::map(ctx, "x, y, weight => x * sigmoid(x) * y * weight",
               {gates, others, ctx.view_or(weights, {y.shape[0], 1}, 1)}, {y});
  compute::quantize_blocks(ctx, y, {ctx.output(values, kE4M3).matrix(), ctx.output(scales, DataType::FLOAT32).matrix()},
                           {power_of_two});
}

// cuBLAS's order: the result is b [m, k] times the transpose of a [n, k]. Scales for single rows are transposed.
void fp8_gemm_blockwise(const Context& ctx, In a, In a_scales, In b, In b_scales, In old, In bias, In /*pre_gelu*/,
                        In /*workspace*/, bool transposes_a, bool transposes_b, bool /*grad*/, bool accumulates,
                        bool /*splits*/, int /*cores*/, bool a_by_row, bool b_by_row, Out out, Out /*pre_gelu_out*/,
                        Out /*workspace_out*/) {
  if (!transposes_a || transposes_b || (bias.has_allocation() && bias.numel() > 0))
    fail(ErrorKind::kUnsupported, "a bias, and other transposes than A's alone, are not supported");
  const auto widened = [&](In x, In scales, bool by_row) {
    Temporary result = ctx.temporary(DType::kFloat32, shape_of(x));
    compute::dequantize_blocks(
        ctx, {ctx.view(x), ctx.view(scales).matrix().swapped(0, by_row ? 1 : 0), by_row ? 1 : kScaleBlock}, result);
    return result;
  };
  const Temporary sums = ctx.temporary(DType::kFloat32, {b.dims()[0], a.dims()[0]});
  compute::matmul(ctx, widened(b, b_scales, b_by_row), widened(a, a_scales, a_by_row).swapped(0, 1), sums);
  const Operand before = accumulates ? Operand(ctx.view(old)) : Operand(0.0);
  compute::map(ctx, "x, y => x + y", {sums, before}, {ctx.output(out, old.dtype(), sums.shape)});
}

void fp8_fp8_half_gemm_fused(const Context& ctx, In x, In y, Maybe bias, bool transposes_x, bool transposes_y,
                             float scale, Text dtype, Text activation, Out out) {
  require(dtype == "float16" || dtype == "bfloat16", "output_dtype must be float16 or bfloat16, but is '{}'", dtype);
  require(x.dims().size() >= 2 && y.dims().size() >= 2, "x and y need two axes or more");
  // float16 holds every float8, and matrix units take it.
  const Temporary a = compute::with_dtype(ctx, ctx.view(x), DType::kFloat16);
  const Temporary b = compute::with_dtype(ctx, ctx.view(y), DType::kFloat16);
  const auto oriented = [](const View& view, bool transposes) {
    return transposes ? view.swapped(view.rank() - 2, view.rank() - 1) : view;
  };
  const View to = ctx.output(out, dtype == "float16" ? DataType::FLOAT16 : DataType::BFLOAT16);
  const Temporary sums = ctx.temporary(DType::kFloat32, to.shape);
  compute::matmul(ctx, oriented(a, transposes_x), oriented(b, transposes_y), sums);
  const std::string name = activation == "gelu" ? "gelu_tanh" : activation;  // the form that cuBLAS has
  compute::activate(ctx, name.empty() ? "identity" : name, sums, scale, ctx.view_or(bias, {to.shape.back()}, 0), to);
}

const KernelGroup kFloat8Kernels([](Registry& registry) {
  constexpr DTypes kFloat8s = kTypes<DataType::FLOAT8_E4M3FN, DataType::FLOAT8_E5M2>;
  constexpr DTypes kWider = kTypes<DataType::FLOAT16, DataType::BFLOAT16, DataType::FLOAT32>;
  registry.add<"fp8_quant_blockwise", fp8_quant_blockwise>(kWider, {.mixed_dtypes = true});
  registry.add<"fused_stack_quant", stack_quant<false>>(kWider, {.mixed_dtypes = true});
  registry.add<"fused_stack_transpose_quant", stack_quant<true>>(kWider, {.mixed_dtypes = true});
  registry.add<"fused_transpose_wlch_split_quant", fused_transpose_wlch_split_quant>(kWider, {.mixed_dtypes = true});
  registry.add<"fused_weighted_swiglu_act_quant", fused_weighted_swiglu_act_quant>(kWider, {.mixed_dtypes = true});
  registry.add<"fused_transpose_split_quant", fused_transpose_split_quant>(kWider | kFloat8s, {.mixed_dtypes = true});
  registry.add<"fused_act_dequant", fused_act_dequant>(kFloat8s, {.mixed_dtypes = true});
  registry.add<"fp8_fp8_half_gemm_fused", fp8_fp8_half_gemm_fused>(kFloat8s, {.mixed_dtypes = true});
  // Paddle chooses this one by the dtype of its workspace.
  registry.add<"fp8_gemm_blockwise", fp8_gemm_blockwise>(kFloat8s | kTypes<DataType::UINT8>, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
