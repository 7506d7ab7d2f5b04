// Windows that stay within a channel.

#include "compute/map/map.h"
#include "compute/pooling/pool.h"
#include "plugin/kernels/group.h"
#include "plugin/kernels/images.h"
#include "plugin/kernels/selections.h"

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

void max_pool_with_index_grad(const Context& ctx, In x, In positions, In dout, Ints /*taps*/, Ints /*strides*/,
                              Ints /*paddings*/, bool /*global*/, bool /*adaptive*/, bool /*ceil_mode*/, Out dx) {
  const auto planes = [](const View& view) {
    return view.reshaped({view.shape[0] * view.shape[1], view.around(1).shape[2]});
  };
  const auto winners = compute::select_along(ctx, planes(ctx.zeros(dx, dout.dtype(), x)), 1,
                                             planes(ctx.view(positions)), compute::Negative::kSelectsNothing);
  add_to_zeros(ctx, winners, planes(ctx.view(dout)));
}

// Each tap of each position of a window, as [batch, channels, tap row, tap column, row, column].
compute::Selection patches(const Context& ctx, const View& x, Ints taps, Ints strides, Ints paddings, Ints dilations) {
  std::array<Temporary, 2> owners;
  std::array<View, 2> indices;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t room =
        x.shape[2 + axis] + paddings.at(axis) + paddings.at(2 + axis) - (taps.at(axis) - 1L) * dilations.at(axis);
    Dims shape{1, 1, 1, 1};
    Dims steps = shape;
    shape[axis] = taps[axis];
    steps[axis] = dilations[axis];
    shape[2 + axis] = compute::ceil_div(room, strides.at(axis));
    steps[2 + axis] = strides[axis];
    indices.at(axis) = owners.at(axis) = ctx.temporary(DType::kInt64, shape);
    compute::map(ctx, "i, size => where(i < size, i, -1)",
                 {Operand::position(shape, steps, -paddings[axis]), x.shape[2 + axis]}, {indices.at(axis)});
  }
  return compute::select_block(ctx, x, 2, indices, compute::Negative::kSelectsNothing);
}

void unfold(const Context& ctx, In x, Ints taps, Ints strides, Ints paddings, Ints dilations, Out out) {
  const compute::Selection from = patches(ctx, ctx.view(x), taps, strides, paddings, dilations);
  compute::gather(ctx, from, ctx.output(out, x.dtype()).reshaped(from.shape()));
}

void unfold_grad(const Context& ctx, In x, In dout, Ints taps, Ints strides, Ints paddings, Ints dilations, Out dx) {
  const compute::Selection to = patches(ctx, ctx.zeros(dx, dout.dtype(), x), taps, strides, paddings, dilations);
  add_to_zeros(ctx, to, ctx.view(dout).reshaped(to.shape()));
}

void add_kernels(Registry& registry) {
  registry.add<"pool2d", pool<IntArray>>(kFloats);
  registry.add<"pool2d_grad", pool_grad<IntArray>>(kFloats);
  registry.add<"pool3d", pool<std::vector<int64_t>>>(kFloats);
  registry.add<"pool3d_grad", pool_grad<std::vector<int64_t>>>(kFloats);
  registry.add<"max_pool2d_with_index", max_pool_with_index>(kFloats);
  registry.add<"max_pool2d_with_index_grad", max_pool_with_index_grad>(kFloats);
  registry.add<"max_pool3d_with_index", max_pool_with_index>(kFloats);
  registry.add<"max_pool3d_with_index_grad", max_pool_with_index_grad>(kFloats);
  registry.add<"unfold", unfold>(kAllTypes);
  registry.add<"unfold_grad", unfold_grad>(kFloats | kComplex);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
