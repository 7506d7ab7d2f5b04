// Windows that stay within a channel.

#include "compute/pooling/pool.h"

#include <numeric>

#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "compute/pooling/regions.h"
#include "compute/pooling/windows.formula.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/nn/images.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Pooling;

Pooling pooling_of(const View& x, const Dims& taps, const Dims& strides, const Dims& paddings, bool exclusive,
                   Text type, bool global, bool adaptive, Text algorithm) {
  require(type == "max" || type == "avg", "pooling_type must be 'max' or 'avg', not '{}'", type);
  Pooling form{.combine = type == "max" ? Pooling::Combine::kMax : Pooling::Combine::kMean};
  if (global || adaptive) {
    form.boxes = Pooling::Boxes::kAdaptive;
    return form;
  }
  if (type == "avg" && !exclusive) form.combine = Pooling::Combine::kMeanWithPadding;
  form.window = make_window(x.shape, {.taps = taps,
                                      .strides = strides,
                                      .dilations = Dims::filled(taps.size(), 1),
                                      .paddings = paddings,
                                      .padding_algorithm = algorithm});
  return form;
}

// ceil_mode only decides the output's shape, which Paddle has inferred.
template <class Taps>
void pool(const Context& ctx, In x, const Taps& taps, Longs strides, Longs paddings, bool /*ceil_mode*/, bool exclusive,
          Text format, Text type, bool global, bool adaptive, Text algorithm, Out out) {
  const View input = channels_first(ctx.view(x), format);
  compute::pool(ctx,
                pooling_of(input, to_dims(taps), to_dims(strides), to_dims(paddings), exclusive, type, global, adaptive,
                           algorithm),
                input, channels_first(ctx.output(out, x.dtype()), format));
}

template <class Taps>
void pool_grad(const Context& ctx, In x, In out, In dout, const Taps& taps, Longs strides, Longs paddings,
               bool /*ceil_mode*/, bool exclusive, Text format, Text type, bool global, bool adaptive, Text algorithm,
               Out dx) {
  const auto image = [&](In tensor) { return channels_first(ctx.view(tensor), format); };
  const View input = image(x);
  compute::pool_grad(ctx,
                     pooling_of(input, to_dims(taps), to_dims(strides), to_dims(paddings), exclusive, type, global,
                                adaptive, algorithm),
                     input, image(out), image(dout), channels_first(ctx.output(dx, x.dtype(), shape_of(x)), format));
}

// The positions count within a channel.
void max_pool_with_index(const Context& ctx, In x, Ints taps, Ints strides, Ints paddings, bool global, bool adaptive,
                         bool /*ceil_mode*/, Out out, Out positions) {
  const View input = ctx.view(x);
  const Pooling form =
      pooling_of(input, to_dims(taps), to_dims(strides), to_dims(paddings), true, "max", global, adaptive, "EXPLICIT");
  const View largest = ctx.output(out, x.dtype());
  compute::pool(ctx, form, input, largest);
  compute::pool_positions(ctx, form, input, largest, ctx.output(positions, DataType::INT32));
}

View planes(const View& view) { return view.reshaped({view.shape[0] * view.shape[1], view.around(1).shape[2]}); }

// The attributes only placed the windows.
template <class... Attributes>
void to_positions(const Context& ctx, In x, In positions, In dout, Attributes... /*attributes*/, Out dx) {
  const auto winners = compute::select_along(ctx, planes(ctx.zeros(dx, dout.dtype(), x)), 1,
                                             planes(ctx.view(positions)), compute::Negative::kSelectsNothing);
  compute::add_to_zeros(ctx, winners, planes(ctx.view(dout)));
}

template <class Size>
void unpool(const Context& ctx, In x, In positions, Ints /*taps*/, Ints /*strides*/, Ints /*paddings*/,
            const Size& /*size*/, Text /*format*/, Out out) {
  const View to = planes(ctx.zeros(out, x.dtype(), *out));
  compute::scatter(ctx, compute::select_along(ctx, to, 1, planes(ctx.view(positions)), compute::Negative::kIsFault),
                   planes(ctx.view(x)));
}

template <class Size>
void unpool_grad(const Context& ctx, In x, In positions, In /*out*/, In dout, Ints /*taps*/, Ints /*strides*/,
                 Ints /*paddings*/, const Size& /*size*/, Text /*format*/, Out dx) {
  compute::gather(
      ctx,
      compute::select_along(ctx, planes(ctx.view(dout)), 1, planes(ctx.view(positions)), compute::Negative::kIsFault),
      planes(*ctx.output_like(dx, x)));
}

// Paddle passes neither the input nor where its maxima were.
void pool_double_grad(const Context& ctx, In ddx, const IntArray& taps, Longs strides, Longs paddings, bool ceil_mode,
                      bool exclusive, Text format, Text type, bool global, bool adaptive, Text algorithm, Out ddout) {
  if (type == "max") fail(ErrorKind::kUnsupported, "Paddle has no second derivative for max pooling");
  pool(ctx, ddx, taps, strides, paddings, ceil_mode, exclusive, format, type, global, adaptive, algorithm, ddout);
}

// The p-th root of a window's sum of p-th powers, which is their mean times their number.
struct PowerPooling {
  Pooling form;
  Temporary counts;

  PowerPooling(const Context& ctx, const View& x, const View& y, const Pooling& mean)
      : form(mean), counts(ctx.temporary(math_type(x.dtype), {y.shape[2], y.shape[3]})) {
    if (form.boxes != Pooling::Boxes::kSliding)
      fail(ErrorKind::kUnsupported, "adaptive and global pooling are not supported");
    const auto [rows, columns] = std::pair(form.window[0], form.window[1]);
    compute::map(ctx,
                 formulas::window_area{.top = Operand::position(counts.shape, {rows.stride, 0}, rows.origin),
                                       .height = rows.taps,
                                       .rows = x.shape[2],
                                       .left = Operand::position(counts.shape, {0, columns.stride}, columns.origin),
                                       .width = columns.taps,
                                       .columns = x.shape[3]},
                 {.area = counts});
  }
};

// An infinite order takes the maximum, with its sign, as in Paddle.
void lp_pool(const Context& ctx, In x, const IntArray& taps, Longs strides, Longs paddings, bool ceil_mode,
             bool /*exclusive*/, Text format, Text /*type*/, bool global, bool adaptive, Text algorithm, float order,
             Out out) {
  if (order == INFINITY)
    return pool(ctx, x, taps, strides, paddings, ceil_mode, true, format, "max", global, adaptive, algorithm, out);
  const View from = channels_first(ctx.view(x), format), to = channels_first(ctx.output(out, x.dtype()), format);
  const PowerPooling pooling(
      ctx, from, to,
      pooling_of(from, to_dims(taps), to_dims(strides), to_dims(paddings), true, "avg", global, adaptive, algorithm));
  const DType math = pooling.counts.dtype;
  const Temporary powers = ctx.temporary_like(from, math, from.shape), means = ctx.temporary_like(to, math, to.shape);
  compute::map(ctx, "x, p => power(x, p)", {from, order}, {powers});
  compute::pool(ctx, pooling.form, powers, means);
  compute::map(ctx, "mean, count, p => where(count > 0, power(mean * count, 1 / p), 0)", {means, pooling.counts, order},
               {to});
}

void lp_pool_grad(const Context& ctx, In x, In out, In dout, const IntArray& taps, Longs strides, Longs paddings,
                  bool ceil_mode, bool /*exclusive*/, Text format, Text /*type*/, bool global, bool adaptive,
                  Text algorithm, float order, Out dx) {
  if (order == INFINITY) {
    return pool_grad(ctx, x, out, dout, taps, strides, paddings, ceil_mode, true, format, "max", global, adaptive,
                     algorithm, dx);
  }
  const View from = channels_first(ctx.view(x), format), y = channels_first(ctx.view(out), format);
  const PowerPooling pooling(
      ctx, from, y,
      pooling_of(from, to_dims(taps), to_dims(strides), to_dims(paddings), true, "avg", global, adaptive, algorithm));
  const DType math = pooling.counts.dtype;
  const Temporary dpowers = ctx.temporary_like(from, math, from.shape), dmeans = ctx.temporary_like(y, math, y.shape);
  compute::map(ctx, "y, d, count, p => where((y == 0) & (p != 1), 0, d * count * power(y, 1 - p))",
               {y, channels_first(ctx.view(dout), format), pooling.counts, order}, {dmeans});
  compute::pool_grad(ctx, pooling.form, dpowers, dmeans, dmeans, dpowers);
  compute::map(ctx, "d, x, p => d * power(x, p - 1)", {dpowers, from, order},
               {channels_first(*ctx.output_like(dx, x), format)});
}

// Graham's pseudo-random boxes (2014), in float32 as Paddle places them. With `taps` they have that size and may
// overlap. `bounds` is [outputs, 2].
void place_fractional_boxes(const Context& ctx, const View& u, int64_t inputs, int64_t taps, const View& bounds) {
  const int64_t outputs = bounds.shape[0];
  require(outputs > 0 && outputs - 1 + std::max<int64_t>(taps, 1) <= inputs,
          "{} windows of {} do not fit in {} elements", outputs, std::max<int64_t>(taps, 1), inputs);
  const auto real = [](int64_t number) { return static_cast<float>(number); };
  const float alpha = real(inputs - taps) / real(std::max<int64_t>(outputs - (taps > 0 ? 1 : 0), 1));
  const int64_t base = inputs / outputs;
  const float reach =
      taps > 0 ? 1 : std::min(real(base + 2) / alpha - 1, real(inputs + 1 - base) / alpha - real(outputs - 1));
  // A launch of its own, so that no compiler rounds it together with the sums below.
  const Temporary shift = compute::mapped(ctx, "u, reach => u * reach", {u, double{reach}}, DType::kFloat32);
  compute::map(ctx,
               formulas::fractional_window{.shift = shift,
                                           .i = Operand::index_along({outputs}, 0),
                                           .alpha = double{alpha},
                                           .taps = taps,
                                           .inputs = inputs},
               {.start = bounds.at(1, 0), .end = bounds.at(1, 1)});
}

// A `u` of 0 asks for a random one. The device draws it, so that each replay has another.
void fractional_max_pool(const Context& ctx, In x, Ints /*size*/, Ints taps, float u, bool /*wants_positions*/, Out out,
                         Out positions) {
  require(u >= 0 && u < 1, "random_u must be between 0 and 1, not {}", u);
  const Temporary drawn = ctx.temporary(DType::kFloat32, {});
  if (u == 0) {
    compute::uniform(ctx, next_state(ctx), 0, 1, drawn);
  } else {
    fill_with(ctx, drawn, u);
  }
  const View from = ctx.view(x), to = ctx.output(out, x.dtype());
  const Temporary bounds = ctx.temporary(DType::kInt32, {1, std::reduce(to.shape.begin() + 2, to.shape.end()), 2});
  int64_t placed = 0;
  for (int axis = 2; axis < from.rank(); placed += to.shape[axis++]) {
    place_fractional_boxes(ctx, drawn, from.shape[axis], taps.empty() ? 0 : taps.at(axis - 2),
                           bounds.at(0, 0).sliced(0, placed, to.shape[axis]));
  }
  compute::pool_regions(ctx, {.bounds = bounds}, from, to, ctx.output(positions, DataType::INT32, to.shape));
}

// The channels as [largest of, groups].
View in_groups(const View& view, int groups, int axis) {
  require(groups > 0 && view.shape[axis] % groups == 0, "{} groups do not divide {} channels", groups,
          view.shape[axis]);
  Dims shape = view.around(axis).shape;
  shape[1] /= groups;
  shape.insert(2, groups);
  return view.reshaped(shape);
}

void maxout(const Context& ctx, In x, int groups, int axis, Out out) {
  axis = normalize_axis(axis, x.dims().size());
  compute::reduce(ctx, "x => top = MAX(x); top", {in_groups(ctx.view(x), groups, axis)}, compute::only_axis(2),
                  {.per_row = {in_groups(ctx.output(out, x.dtype()), 1, axis)}});
}

void maxout_grad(const Context& ctx, In x, In /*out*/, In dout, int groups, int axis, Out dx) {
  axis = normalize_axis(axis, x.dims().size());
  const View from = in_groups(ctx.view(x), groups, axis);
  compute::reduce(ctx, "x, d, long i => top, first = ARGMAX(x, i); where(mask(i == first), d, 0)",
                  {from, in_groups(ctx.view(dout), 1, axis), Operand::index_along(from.shape, 2)},
                  compute::only_axis(2), {.per_element = {in_groups(*ctx.output_like(dx, x), groups, axis)}});
}

const KernelGroup kPoolKernels([](Registry& registry) {
  registry.add<"pool2d", pool<IntArray>>(kFloats);
  registry.add<"pool2d_grad", pool_grad<IntArray>>(kFloats);
  registry.add<"pool3d", pool<std::vector<int64_t>>>(kFloats);
  registry.add<"pool3d_grad", pool_grad<std::vector<int64_t>>>(kFloats);
  registry.add<"max_pool2d_with_index", max_pool_with_index>(kFloats);
  registry.add<"max_pool2d_with_index_grad", to_positions<Ints, Ints, Ints, bool, bool, bool>>(kFloats);
  registry.add<"max_pool3d_with_index", max_pool_with_index>(kFloats);
  registry.add<"max_pool3d_with_index_grad", to_positions<Ints, Ints, Ints, bool, bool, bool>>(kFloats);
  registry.add<"pool2d_double_grad", pool_double_grad>(kFloats);
  registry.add<"unpool", unpool<IntArray>>(kNumbers);
  registry.add<"unpool_grad", unpool_grad<IntArray>>(kNumbers);
  registry.add<"unpool3d", unpool<std::vector<int>>>(kNumbers);
  registry.add<"unpool3d_grad", unpool_grad<std::vector<int>>>(kNumbers);
  registry.add<"lp_pool2d", lp_pool>(kFloats);
  registry.add<"lp_pool2d_grad", lp_pool_grad>(kFloats);
  registry.add<"fractional_max_pool2d", fractional_max_pool>(kFloats);
  registry.add<"fractional_max_pool2d_grad", to_positions<Ints, Ints, float, bool>>(kFloats);
  registry.add<"fractional_max_pool3d", fractional_max_pool>(kFloats);
  registry.add<"fractional_max_pool3d_grad", to_positions<Ints, Ints, float, bool>>(kFloats);
  registry.add<"maxout", maxout>(kFloats);
  registry.add<"maxout_grad", maxout_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
