// Quantisation as training simulates it: floats are rounded to the levels of a scale. A zero point is the level of 0.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/quantization/levels.formula.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int kLargestE4M3 = 448;
constexpr int kLargestE5M2 = 57344;

int top_level(int bits) {
  require(bits >= 1 && bits <= 16, "bit_length must be from 1 to 16, but is {}", bits);
  return (1 << (bits - 1)) - 1;
}

// The levels are whole numbers, unless `top` is the largest number of an 8-bit float.
struct Levels {
  int top;
  int rounding;      // 0 rounds ties to even; 1 rounds them away from zero, and leaves out -top - 1
  bool dequantizes;  // whether the result is scaled back
  int bottom = -top - 1;
  Operand zero_point = 0;

  static Levels of_bits(int bits, int rounding, bool dequantizes) { return {top_level(bits), rounding, dequantizes}; }

  void apply(const Context& ctx, In x, const View& scale, Out out) const {
    const Temporary gain = compute::mapped(ctx, "s, top => top * divided(1, where(s <= 1e-30, s + 1e-6, s))",
                                           {scale, top}, math_type(scale.dtype));
    const View from = ctx.view(x);
    const View to = *ctx.output_like(out, x);
    if (rounding == 0 && (top == kLargestE4M3 || top == kLargestE5M2)) {
      const Temporary narrow = compute::mapped(ctx, "x, y => x * y", {from, gain},
                                               top == kLargestE4M3 ? DType::kFloat8E4M3 : DType::kFloat8E5M2);
      compute::cast(ctx, narrow, to);
      return;
    }
    compute::map(ctx,
                 formulas::fake_quantize{.x = from,
                                         .scale = scale,
                                         .gain = gain,
                                         .zero_point = zero_point,
                                         .bottom = std::max(bottom, rounding == 0 ? -top - 1 : -top),
                                         .top = top,
                                         .ties_away = rounding,
                                         .dequantizes = dequantizes},
                 {.y = to}, math_type(to.dtype));
  }
};

// A negative axis means one scale for all of x.
compute::AxisSet all_but(In x, int axis) {
  compute::AxisSet axes = compute::axes_from(0, x.dims().size());
  return axis < 0 ? axes : axes.reset(normalize_axis(axis, x.dims().size()));
}

View aligned(const View& scale, In x, int axis) {
  const Dims shape = compute::reduced_shape(shape_of(x), all_but(x, axis));
  require(scale.size() == product(shape), "x {} needs {} scales and zero points, but got {}", shape_of(x),
          product(shape), scale.size());
  return scale.reshaped(shape);
}

// One for all of x, or one for each scale.
View zero_points(const Context& ctx, In zero_point, In x, int axis) {
  return aligned(ctx.view(zero_point), x, zero_point.numel() == 1 ? -1 : axis);
}

View largest_size(const Context& ctx, In x, int axis, const View& out) {
  const View scale = aligned(out, x, axis);
  compute::reduce(ctx, "x => top = MAX(fabs(x)); larger(top, 0)", {ctx.view(x)}, all_but(x, axis),
                  {.per_row = {scale}});
  return scale;
}

struct MovingAverage {
  Maybe sum, count;
  float rate;
  Out scale_out, count_out, sum_out;

  View update(const Context& ctx, In x) const {
    require(sum.is_initialized() && count.is_initialized() && scale_out != nullptr,
            "training needs the accumulator and the state");
    const Temporary now = ctx.temporary(dtype_of(x.dtype()), {});
    largest_size(ctx, x, -1, now);
    const View old_sum = ctx.view(*sum), old_count = ctx.view(*count);
    const View scale = ctx.output(scale_out, sum->dtype(), shape_of(*sum));
    compute::map(ctx, formulas::moving_average_scale{.sum = old_sum, .count = old_count, .largest = now, .rate = rate},
                 {.scale = scale, .count = ctx.output_like(count_out, *count), .sum = ctx.output_like(sum_out, *sum)});
    return aligned(scale, x, -1);
  }
};

template <bool Dequantizes>
void by_channel(const Context& ctx, In x, int bits, int rounding, int axis, Out out, Out scale) {
  Levels::of_bits(bits, rounding, Dequantizes)
      .apply(ctx, x, largest_size(ctx, x, axis, ctx.output(scale, x.dtype())), out);
}

template <bool Dequantizes>
void by_largest(const Context& ctx, In x, int bits, int rounding, Out out, Out scale) {
  by_channel<Dequantizes>(ctx, x, bits, rounding, -1, out, scale);
}

template <bool Dequantizes>
void by_average(const Context& ctx, In x, In scale, Maybe sum, Maybe count, float rate, int bits, bool is_test,
                int rounding, Out out, Out scale_out, Out count_out, Out sum_out) {
  const MovingAverage average{sum, count, rate, scale_out, count_out, sum_out};
  Levels::of_bits(bits, rounding, Dequantizes)
      .apply(ctx, x, is_test ? aligned(ctx.view(scale), x, -1) : average.update(ctx, x), out);
}

// Training keeps the largest sizes of the latest steps, and searches them when the scale in use drops out.
void by_window(const Context& ctx, In x, In scale, Maybe step, int window, int bits, bool is_test, int rounding,
               Out out, Out scale_out, Out latest) {
  View used = aligned(ctx.view(scale), x, -1);
  if (!is_test) {
    require(step.is_initialized() && latest != nullptr && window > 0, "training needs the step and a window");
    const auto steps = read_scalars(ctx, *step).at(0).to<int64_t>();
    const View sizes = ctx.output(latest, x.dtype(), {window}), now = sizes.sliced(0, steps % window, 1);
    const Temporary dropped = compute::cloned(ctx, now), largest = ctx.temporary(sizes.dtype, {1});
    largest_size(ctx, x, -1, now);
    compute::reduce(ctx, "x => top = MAX(x); larger(top, 0)", {sizes.sliced(0, 0, std::min<int64_t>(steps, window))},
                    compute::only_axis(0), {.per_row = {largest}});
    const View before = std::exchange(used, aligned(ctx.output(scale_out, x.dtype(), {1}), x, -1));
    compute::map(
        ctx,
        formulas::window_scale{.scale = before.flat(), .newest = now, .dropped = dropped, .largest_of_rest = largest},
        {.scale = used.flat()});
  }
  Levels::of_bits(bits, rounding, false).apply(ctx, x, used, out);
}

void observe_average(const Context& ctx, In x, Maybe sum, Maybe count, float rate, bool is_test, Out out, Out scale_out,
                     Out count_out, Out sum_out) {
  if (out != nullptr) ctx.assign(out, x);
  if (!is_test) MovingAverage{sum, count, rate, scale_out, count_out, sum_out}.update(ctx, x);
}

template <class... Attributes>
void straight_through(const Context& ctx, In dout, Attributes... /*attributes*/, Out dx) {
  ctx.assign(dx, dout);
}

void quantize_linear(const Context& ctx, In x, Maybe scale, In zero_point, Maybe sum, Maybe count, int axis,
                     int /*bits*/, int bottom, int top, int rounding, bool is_test, bool only_observe, Out out,
                     Out count_out, Out sum_out, Out scale_out) {
  constexpr float kRate = 0.9F;
  require(static_cast<bool>(scale), "the scale is missing");
  View used;
  DenseTensor unwanted;
  if (is_test) {
    used = aligned(ctx.view(*scale), x, axis);
  } else if (axis < 0) {
    used = MovingAverage{sum, count, kRate, scale_out, count_out, sum_out}.update(ctx, x);
  } else {
    used = largest_size(ctx, x, axis,
                        ctx.output(scale_out != nullptr ? scale_out : &unwanted, x.dtype(), shape_of(*scale)));
  }
  if (only_observe) return ctx.assign(out, x);
  Levels{top, rounding, false, bottom, zero_points(ctx, zero_point, x, axis)}.apply(ctx, x, used, out);
}

void quantize_inferring(const Context& ctx, In x, In scale, In zero_point, int axis, int bits, int bottom, int top,
                        int rounding, bool only_observe, Out out) {
  quantize_linear(ctx, x, scale, zero_point, paddle::none, paddle::none, axis, bits, bottom, top, rounding, true,
                  only_observe, out, nullptr, nullptr, nullptr);
}

void quantize_training(const Context& ctx, In x, In scale, In zero_point, Maybe sum, Maybe count, int axis, int bits,
                       int bottom, int top, int rounding, bool only_observe, Out out, Out count_out, Out sum_out,
                       Out scale_out) {
  quantize_linear(ctx, x, scale, zero_point, sum, count, axis, bits, bottom, top, rounding, false, only_observe, out,
                  count_out, sum_out, scale_out);
}

void dequantize(const Context& ctx, In x, In scale, In zero_point, int axis, int /*bits*/, int /*bottom*/, int top,
                int /*rounding*/, bool only_observe, Out out) {
  const View from = ctx.view(x);
  const View to = ctx.output(out, is_float(from.dtype) ? x.dtype() : scale.dtype(), from.shape);
  if (only_observe) return compute::cast(ctx, from, to);
  compute::map(ctx, "x, scale, zero, top => divided((x - zero) * scale, top)",
               {from, aligned(ctx.view(scale), x, axis), zero_points(ctx, zero_point, x, axis), top}, {to},
               math_type(to.dtype));
}

void dequantize_linear(const Context& ctx, In x, Maybe scale, In zero_point, Maybe /*sum*/, Maybe /*count*/, int axis,
                       int bits, int bottom, int top, int rounding, bool /*is_test*/, bool only_observe, Out out,
                       Out /*count_out*/, Out /*sum_out*/, Out /*scale_out*/) {
  require(static_cast<bool>(scale), "the scale is missing");
  dequantize(ctx, x, *scale, zero_point, axis, bits, bottom, top, rounding, only_observe, out);
}

// The older format of PaddleSlim multiplies levels, and scales the product back.
void dequantize_product(const Context& ctx, In x, In scale, float top, Out out) {
  compute::map(ctx, "x, scale, top => divided(x * scale, top)", {ctx.view(x), aligned(ctx.view(scale), x, -1), top},
               {*ctx.output_like(out, x)});
}

// The scales are the weight's, for each channel, and perhaps the other factor's.
void dequantize_channels(const Context& ctx, In x, Ins scales, Ints bits, int axis, int product_axis, Out out) {
  require((scales.size() == 1 || scales.size() == 2) && bits.size() >= scales.size(),
          "needs one or two scales with their bits, but got {} and {}", scales.size(), bits);
  const bool both = scales.size() == 2;
  compute::map(ctx, "x, scale, other, top => divided(x * scale * other, top)",
               {ctx.view(x), aligned(ctx.view(*scales[0]), x, both ? product_axis : axis),
                both ? Operand(aligned(ctx.view(*scales[1]), x, -1)) : Operand(1),
                top_level(bits[0]) * (both ? top_level(bits[1]) : 1)},
               {*ctx.output_like(out, x)});
}

const KernelGroup kFakeQuantizeKernels([](Registry& registry) {
  constexpr DTypes kWide = kTypes<DataType::FLOAT32, DataType::FLOAT64>;  // products of levels overflow float16
  registry.add<"fake_quantize_dequantize_abs_max", by_largest<true>>(kFloats);
  registry.add<"fake_quantize_dequantize_abs_max_grad", straight_through<int, int>>(kFloats);
  registry.add<"fake_channel_wise_quantize_dequantize_abs_max", by_channel<true>>(kFloats);
  registry.add<"fake_channel_wise_quantize_dequantize_abs_max_grad", straight_through<int, int, int>>(kFloats);
  registry.add<"fake_quantize_dequantize_moving_average_abs_max", by_average<true>>(kFloats);
  registry.add<"fake_quantize_dequantize_moving_average_abs_max_grad", straight_through<float, int, bool, int>>(
      kFloats);
  registry.add<"fake_quantize_abs_max", by_largest<false>>(kWide);
  registry.add<"fake_quantize_moving_average_abs_max", by_average<false>>(kWide);
  registry.add<"fake_quantize_range_abs_max", by_window>(kWide);
  registry.add<"fake_dequantize_max_abs", dequantize_product>(kWide);
  registry.add<"fake_channel_wise_dequantize_max_abs", dequantize_channels>(kWide);
  registry.add<"moving_average_abs_max_scale", observe_average>(kFloats);
  registry.add<"straight_through_estimator_grad", straight_through<>>(kFloats);
  registry.add<"quantize_linear", quantize_linear>(kFloats, {.mixed_dtypes = true});
  registry.add<"quantize_linear_deprecated_infer", quantize_inferring>(kFloats, {.mixed_dtypes = true});
  registry.add<"quantize_linear_deprecated_train", quantize_training>(kFloats, {.mixed_dtypes = true});
  registry.add<"dequantize_linear", dequantize_linear>(kFloats | kTypes<DataType::INT8>, {.mixed_dtypes = true});
  registry.add<"dequantize_linear_deprecated", dequantize>(kFloats | kTypes<DataType::INT8>, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
