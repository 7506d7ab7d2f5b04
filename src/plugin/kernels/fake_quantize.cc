// Quantisation as training simulates it: floats are rounded to the levels of a scale. As on Paddle's other devices,
// zero points play no part.

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plugin/kernels/group.h"

namespace paddle_opencl::plugin {
namespace {

constexpr int kLargestE4M3 = 448;
constexpr int kLargestE5M2 = 57344;

// The levels run from -top - 1 to top, unless `top` is the largest number of an 8-bit float.
struct Levels {
  int top;
  int rounding;  // 0 rounds ties to even; 1 rounds them away from zero, and leaves out the lowest level
  bool back;     // whether the result is scaled back

  static Levels of_bits(int bits, int rounding) {
    require(bits >= 1 && bits <= 16, "bit_length must be from 1 to 16, but is {}", bits);
    return {.top = (1 << (bits - 1)) - 1, .rounding = rounding, .back = true};
  }

  void apply(const Context& ctx, In x, const View& scale, Out out) const {
    const Temporary gain = ctx.temporary(math_type(scale.dtype), scale.shape);
    compute::map(ctx, "s, top => top * divided(C(1), where(s <= C(1e-30), s + C(1e-6), s))", {scale, top}, {gain});
    const View from = ctx.view(x);
    const View to = *ctx.output_like(out, x);
    if (rounding == 0 && (top == kLargestE4M3 || top == kLargestE5M2)) {
      const Temporary narrow = ctx.temporary(top == kLargestE4M3 ? DType::kFloat8E4M3 : DType::kFloat8E5M2, from.shape);
      compute::map(ctx, "x, y => x * y", {from, gain}, {narrow});
      compute::cast(ctx, narrow, to);
      return;
    }
    compute::map(ctx,
                 "x, s, gain, top, away, back =>"
                 "level = where(away != 0, round(gain * clip(x, -s, s)), clip(rint(gain * x), -top - 1, top));"
                 "where(back != 0, divided(level * s, top), level)",
                 {from, scale, gain, top, rounding, back}, {to});
  }
};

// A negative axis means one scale for all of x.
compute::AxisSet all_but(In x, int axis) {
  compute::AxisSet axes = compute::axes_from(0, x.dims().size());
  return axis < 0 ? axes : axes.reset(normalize_axis(axis, x.dims().size()));
}

View aligned(const View& scale, In x, int axis) {
  const Dims shape = compute::reduced_shape(shape_of(x), all_but(x, axis));
  require(scale.size() == product(shape), "x {} needs {} scales, but got {}", shape_of(x), product(shape),
          scale.size());
  return scale.reshaped(shape);
}

View largest_size(const Context& ctx, In x, int axis, const View& out) {
  const View scale = aligned(out, x, axis);
  compute::reduce(ctx, "x => top = MAX(fabs(x)); larger(top, C(0))", {ctx.view(x)}, all_but(x, axis),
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
    const compute::Operands inputs{ctx.view(*sum), ctx.view(*count), now, rate};
    const View scale = ctx.output(scale_out, sum->dtype(), shape_of(*sum));
    compute::map(
        ctx, "sum, count, now, rate => total = rate * sum + now, steps = rate * count + 1; total / steps, steps, total",
        inputs, {scale, ctx.output_like(count_out, *count), ctx.output_like(sum_out, *sum)});
    return aligned(scale, x, -1);
  }
};

void by_channel(const Context& ctx, In x, int bits, int rounding, int axis, Out out, Out scale) {
  Levels::of_bits(bits, rounding).apply(ctx, x, largest_size(ctx, x, axis, ctx.output(scale, x.dtype())), out);
}

void by_largest(const Context& ctx, In x, int bits, int rounding, Out out, Out scale) {
  by_channel(ctx, x, bits, rounding, -1, out, scale);
}

void by_average(const Context& ctx, In x, In scale, Maybe sum, Maybe count, float rate, int bits, bool is_test,
                int rounding, Out out, Out scale_out, Out count_out, Out sum_out) {
  const MovingAverage average{sum, count, rate, scale_out, count_out, sum_out};
  Levels::of_bits(bits, rounding)
      .apply(ctx, x, is_test ? aligned(ctx.view(scale), x, -1) : average.update(ctx, x), out);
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

void quantize_linear(const Context& ctx, In x, Maybe scale, In /*zero_point*/, Maybe sum, Maybe count, int axis,
                     int /*bits*/, int /*bottom*/, int top, int rounding, bool is_test, bool only_observe, Out out,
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
  only_observe ? ctx.assign(out, x) : Levels{top, rounding, false}.apply(ctx, x, used, out);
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

void dequantize(const Context& ctx, In x, In scale, In /*zero_point*/, int axis, int /*bits*/, int /*bottom*/, int top,
                int /*rounding*/, bool only_observe, Out out) {
  if (only_observe) {
    ctx.assign(out, x);
    return;
  }
  compute::map(ctx, "scale, x, top => divided(x * scale, top)", {aligned(ctx.view(scale), x, axis), ctx.view(x), top},
               {ctx.output(out, scale.dtype(), shape_of(x))});
}

void dequantize_linear(const Context& ctx, In x, Maybe scale, In zero_point, Maybe /*sum*/, Maybe /*count*/, int axis,
                       int bits, int bottom, int top, int rounding, bool /*is_test*/, bool only_observe, Out out,
                       Out /*count_out*/, Out /*sum_out*/, Out /*scale_out*/) {
  require(static_cast<bool>(scale), "the scale is missing");
  dequantize(ctx, x, *scale, zero_point, axis, bits, bottom, top, rounding, only_observe, out);
}

void add_kernels(Registry& registry) {
  registry.add<"fake_quantize_dequantize_abs_max", by_largest>(kFloats);
  registry.add<"fake_quantize_dequantize_abs_max_grad", straight_through<int, int>>(kFloats);
  registry.add<"fake_channel_wise_quantize_dequantize_abs_max", by_channel>(kFloats);
  registry.add<"fake_channel_wise_quantize_dequantize_abs_max_grad", straight_through<int, int, int>>(kFloats);
  registry.add<"fake_quantize_dequantize_moving_average_abs_max", by_average>(kFloats);
  registry.add<"fake_quantize_dequantize_moving_average_abs_max_grad", straight_through<float, int, bool, int>>(
      kFloats);
  registry.add<"moving_average_abs_max_scale", observe_average>(kFloats);
  registry.add<"straight_through_estimator_grad", straight_through<>>(kFloats);
  registry.add<"quantize_linear", quantize_linear>(kFloats);
  registry.add<"quantize_linear_deprecated_infer", quantize_inferring>(kFloats);
  registry.add<"quantize_linear_deprecated_train", quantize_training>(kFloats);
  registry.add<"dequantize_linear", dequantize_linear>(kFloats | kTypes<DataType::INT8>, {.mixed_dtypes = true});
  registry.add<"dequantize_linear_deprecated", dequantize>(kFloats | kTypes<DataType::INT8>, {.mixed_dtypes = true});
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
