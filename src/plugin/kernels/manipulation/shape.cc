// Ops that only move elements. Eager mode makes views for several of these, and reaches them just in static graphs.

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/nn/images.h"

namespace paddle_opencl::plugin {
namespace {

Dims permutation(Ints axes, int rank) {
  Dims order;
  for (const int axis : axes) order.push_back(normalize_axis(axis, rank));
  require(order.size() == rank, "{} is no order for {} axes", axes, rank);
  return order;
}

// A predictor may pass it an input as that came: on the host, or not compact.
void transpose(const Context& ctx, In x, Ints axes, Out out) {
  DenseTensor uploaded;
  if (!on_device(x)) ctx.assign(&uploaded, x);
  const View from = ctx.strided(on_device(x) ? x : uploaded).permuted(permutation(axes, x.dims().size()));
  compute::copy(ctx, from, ctx.output(out, x.dtype(), from.shape));
}

void transpose_grad(const Context& ctx, In dout, Ints axes, Out dx) {
  compute::copy(ctx, ctx.view(dout), ctx.output(dx, dout.dtype()).permuted(permutation(axes, dout.dims().size())));
}

// For ops that change the shape alone, to the one that Paddle inferred.
void relabel(const Context& ctx, In x, Out out) {
  const View from = ctx.view(x).reshaped(shape_of(*out));
  compute::copy(ctx, from, ctx.output(out, x.dtype()));
}

void squeeze(const Context& ctx, In x, const IntArray& /*axes*/, Out out) { relabel(ctx, x, out); }

void flatten(const Context& ctx, In x, int /*first*/, int /*last*/, Out out) { relabel(ctx, x, out); }

void unsqueeze_grad(const Context& ctx, In /*x*/, In dout, Out dx) { relabel(ctx, dout, dx); }

void squeeze_grad(const Context& ctx, In /*x*/, In dout, const IntArray& /*axes*/, Out dx) { relabel(ctx, dout, dx); }

// -1 keeps a size.
void expand_to(const Context& ctx, In x, Dims shape, Out out) {
  const View from = ctx.view(x).with_rank(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = from.shape[axis];
  }
  compute::copy(ctx, from.broadcast_to(shape), ctx.output(out, x.dtype(), shape));
}

void expand(const Context& ctx, In x, const IntArray& shape, Out out) { expand_to(ctx, x, to_dims(shape), out); }

void expand_as(const Context& ctx, In x, Maybe model, Longs shape, Out out) {
  expand_to(ctx, x, model ? shape_of(*model) : to_dims(shape), out);
}

template <class Shape>
void expand_grad(const Context& ctx, In x, In dout, const Shape& /*shape*/, Out dx) {
  compute::sum_to(ctx, ctx.view(dout), ctx.output(dx, dout.dtype(), shape_of(x)));
}

// Each axis of a tiled tensor is the copies of an axis of x, and then that axis. Axes of size 1 are left out.
struct Tiling {
  Dims tiled, source, copies;

  Tiling(Dims shape, Dims repeats) {
    while (shape.size() < repeats.size()) shape.insert(0, 1);
    while (repeats.size() < shape.size()) repeats.insert(0, 1);
    for (int axis = 0; axis < shape.size(); ++axis) {
      require(repeats[axis] >= 0, "cannot repeat {} times", repeats);
      tiled.push_back(shape[axis] * repeats[axis]);
      add(1, repeats[axis]);
      add(shape[axis], shape[axis]);
    }
  }

  void add(int64_t in_source, int64_t in_copies) {
    if (in_copies == 1) return;
    source.push_back(in_source);
    copies.push_back(in_copies);
  }
};

void tile(const Context& ctx, In x, const IntArray& repeats, Out out) {
  const Tiling tiling(shape_of(x), to_dims(repeats));
  const View from = ctx.view(x).reshaped(tiling.source);
  compute::copy(ctx, from, ctx.output(out, x.dtype(), tiling.tiled).reshaped(tiling.copies));
}

void tile_grad(const Context& ctx, In x, In dout, const IntArray& repeats, Out dx) {
  const Tiling tiling(shape_of(x), to_dims(repeats));
  compute::sum_to(ctx, ctx.view(dout).reshaped(tiling.copies),
                  ctx.output(dx, dout.dtype(), shape_of(x)).reshaped(tiling.source));
}

// The result has each element's copies side by side.
View repeated(const View& view, In x, int axis, int64_t repeats) {
  Dims shape = shape_of(x);
  shape.insert(axis + 1, repeats);
  return view.reshaped(shape);
}

void repeat_interleave(const Context& ctx, In x, int repeats, int axis, int64_t size, Out out) {
  const View from = ctx.view(x);
  axis = normalize_axis(axis, from.rank());
  Dims shape = from.shape;
  shape[axis] *= repeats;
  require(size < 0 || size == shape[axis], "output_size is {}, but the repeats make {}", size, shape[axis]);
  const View to = ctx.output(out, x.dtype(), shape);
  compute::copy(ctx, from.unsqueezed(axis + 1), repeated(to, x, axis, repeats));
}

void repeat_interleave_grad(const Context& ctx, In x, In dout, int repeats, int axis, int64_t /*size*/, Out dx) {
  axis = normalize_axis(axis, x.dims().size());
  compute::sum_to(ctx, repeated(ctx.view(dout), x, axis, repeats),
                  ctx.output(dx, dout.dtype(), shape_of(x)).unsqueezed(axis + 1));
}

void flip(const Context& ctx, In x, Ints axes, Out out) {
  View from = ctx.view(x);
  for (const int axis : axes) {
    if (from.rank() > 0) from = from.flipped(normalize_axis(axis, from.rank()));
  }
  compute::copy(ctx, from, ctx.output(out, x.dtype(), from.shape));
}

// Each axis from `axis` on cuts the copy in two.
void rotate(const Context& ctx, const View& from, const View& to, const Dims& shifts, int axis) {
  if (to.empty()) return;
  if (axis == to.rank()) {
    compute::copy(ctx, from, to);
    return;
  }
  const int64_t size = to.shape[axis];
  const int64_t shift = (shifts[axis] % size + size) % size;
  rotate(ctx, from.sliced(axis, 0, size - shift), to.sliced(axis, shift, size - shift), shifts, axis + 1);
  rotate(ctx, from.sliced(axis, size - shift, shift), to.sliced(axis, 0, shift), shifts, axis + 1);
}

// Without axes, the tensor rolls as a whole.
template <int Direction>
void roll(const Context& ctx, In x, const IntArray& shifts, Longs axes, Out out) {
  const View from = axes.empty() ? ctx.view(x).flat() : ctx.view(x);
  require(shifts.size() == std::max<size_t>(axes.size(), 1), "{} shifts do not fit axes {}", shifts.size(), axes);
  Dims by_axis = Dims::filled(from.rank(), 0);
  for (size_t i = 0; i < shifts.size(); ++i) {
    by_axis[axes.empty() ? 0 : normalize_axis(axes[i], from.rank())] += Direction * shifts.GetData()[i];
  }
  ctx.separate(out, x);
  rotate(ctx, from, ctx.output(out, x.dtype(), shape_of(x)).reshaped(from.shape), by_axis, 0);
}

void roll_grad(const Context& ctx, In /*x*/, In dout, const IntArray& shifts, Longs axes, Out dx) {
  roll<-1>(ctx, dout, shifts, axes, dx);
}

void as_complex(const Context& ctx, In x, Out out) {
  const View from = ctx.view(x);
  compute::cast(ctx, from, ctx.output(out, paddle_type(complex_type(from.dtype))).parts());
}

void as_real(const Context& ctx, In z, Out out) {
  compute::copy(ctx, ctx.view(z).parts(), ctx.output(out, wide_type(z.dtype())));
}

// Both images as [batch, channel, height, row in a block, width, column in a block].
std::pair<View, View> blocks(const View& deep, const View& wide, int factor, Text format) {
  const View channels = channels_first(deep, format);
  const View image = channels_first(wide, format);
  return {channels.split(1, image.shape[1]).split(2, factor).permuted({0, 1, 4, 2, 5, 3}),
          image.split(3, channels.shape[3]).split(2, channels.shape[2])};
}

template <bool Forward>
void pixel_shuffle(const Context& ctx, In x, int factor, Text format, Out out) {
  const View from = ctx.view(x);
  const View to = ctx.output(out, x.dtype());
  if (to.empty()) return;
  const auto [deep, wide] = Forward ? blocks(from, to, factor, format) : blocks(to, from, factor, format);
  compute::copy(ctx, Forward ? deep : wide, Forward ? wide : deep);
}

// In each clip, one share of the channels comes from the frame before, and the next from the frame after.
template <int Direction>
void temporal_shift(const Context& ctx, In x, int frames, float ratio, Text format, Out out) {
  require(format == "NCHW" || format == "NHWC", "there is no data format '{}'", format);
  const View whole = ctx.zeros(out, x.dtype(), x);
  if (whole.empty()) return;
  const auto clips = [&](const View& view) { return channels_first(view, format).split(0, view.shape[0] / frames); };
  const View from = clips(ctx.view(x));
  const auto channels = static_cast<float>(from.shape[2]);
  const Dims ends{0, static_cast<int64_t>(channels * ratio), static_cast<int64_t>(channels * 2 * ratio), from.shape[2]};
  const std::array delays{Direction, -Direction, 0};
  for (int i = 0; i < 3; ++i) {
    const auto part = [&](const View& view, int delay) {
      return view.sliced(2, ends[i], ends[i + 1] - ends[i]).sliced(1, std::max(delay, 0), frames - std::abs(delay));
    };
    compute::copy(ctx, part(from, -delays.at(i)), part(clips(whole), delays.at(i)));
  }
}

void trans_layout_grad(const Context& ctx, In /*x*/, In dout, Ints axes, Out dx) {
  transpose_grad(ctx, dout, axes, dx);
}

void broadcast_tensors(const Context& ctx, Ins tensors, Outs outs) {
  Dims shape;
  for (const DenseTensor* tensor : tensors) shape = compute::broadcast_shapes(shape, shape_of(*tensor));
  for (size_t i = 0; i < tensors.size(); ++i) expand_to(ctx, *tensors[i], shape, outs.at(i));
}

void broadcast_tensors_grad(const Context& ctx, Ins tensors, Ins douts, Outs gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (const Output to = ctx.output_like(gradients[i], *tensors.at(i)))
      compute::sum_to(ctx, ctx.view(*douts.at(i)), *to);
  }
}

// A size of -1 reaches to the end.
View cropped(View view, const Dims& shape, const Dims& offsets) {
  require(shape.size() == view.rank() && offsets.size() == view.rank(),
          "shape {} and offsets {} do not fit a tensor of shape {}", shape, offsets, view.shape);
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t room = view.shape[axis] - offsets[axis], size = shape[axis] == -1 ? room : shape[axis];
    require(offsets[axis] >= 0 && size >= 0 && size <= room, "{} elements from {} leave axis {}, which has {}", size,
            offsets[axis], axis, view.shape[axis]);
    view = view.sliced(axis, offsets[axis], size);
  }
  return view;
}

void crop(const Context& ctx, In x, const IntArray& shape, const IntArray& offsets, Out out) {
  const View from = cropped(ctx.view(x), shape.size() == 0 ? shape_of(*out) : to_dims(shape), to_dims(offsets));
  compute::copy(ctx, from, ctx.output(out, x.dtype(), from.shape));
}

void crop_grad(const Context& ctx, In x, In dout, const IntArray& offsets, Out dx) {
  compute::copy(ctx, ctx.view(dout), cropped(ctx.zeros(dx, dout.dtype(), x), shape_of(dout), to_dims(offsets)));
}

template <bool Forward>
void channel_shuffle(const Context& ctx, In x, int groups, Text format, Out out) {
  const View from = channels_first(ctx.view(x), format), to = channels_first(*ctx.output_like(out, x), format);
  require(groups > 0 && from.shape[1] % groups == 0, "{} groups do not divide {} channels", groups, from.shape[1]);
  if (from.empty()) return;
  const int64_t parts = Forward ? groups : from.shape[1] / groups;
  compute::copy(ctx, from.split(1, parts).swapped(1, 2), to.split(1, from.shape[1] / parts));
}

const KernelGroup kShapeKernels([](Registry& registry) {
  registry.add<"transpose", transpose>(kAllTypes);
  registry.add<"transpose_grad", transpose_grad>(kAllTypes);
  registry.add<"flatten", flatten>(kTypes<DataType::BFLOAT16>);  // Paddle gives every device the other dtypes
  registry.add<"squeeze", squeeze>(kAllTypes);
  registry.add<"squeeze_grad", squeeze_grad>(kAllTypes);
  registry.add<"unsqueeze", squeeze>(kAllTypes);
  registry.add<"unsqueeze_grad", unsqueeze_grad>(kAllTypes);
  registry.add_for_views<"expand", expand>(kAllTypes);
  registry.add<"expand_grad", expand_grad<IntArray>>(kReals | kComplex);
  registry.add<"expand_as", expand_as>(kAllTypes);
  registry.add<"expand_as_grad", expand_grad<std::vector<int64_t>>>(kReals | kComplex);
  registry.add<"tile", tile>(kAllTypes);
  registry.add<"tile_grad", tile_grad>(kReals | kComplex);
  registry.add<"repeat_interleave", repeat_interleave>(kAllTypes);
  registry.add<"repeat_interleave_grad", repeat_interleave_grad>(kReals | kComplex);
  registry.add<"flip", flip>(kAllTypes);
  registry.add<"roll", roll<1>>(kAllTypes);
  registry.add<"roll_grad", roll_grad>(kAllTypes);
  registry.add<"as_complex", as_complex>(kFloats);
  registry.add<"as_real", as_real>(kComplex);
  registry.add<"pixel_shuffle", pixel_shuffle<true>>(kAllTypes);
  registry.add<"pixel_shuffle_grad", pixel_shuffle<false>>(kAllTypes);
  registry.add<"pixel_unshuffle", pixel_shuffle<false>>(kAllTypes);
  registry.add<"pixel_unshuffle_grad", pixel_shuffle<true>>(kAllTypes);
  registry.add<"temporal_shift", temporal_shift<1>>(kAllTypes);
  registry.add<"temporal_shift_grad", temporal_shift<-1>>(kAllTypes);
  registry.add<"trans_layout_grad", trans_layout_grad>(kAllTypes);
  registry.add<"broadcast_tensors", broadcast_tensors>(kAllTypes);
  registry.add<"broadcast_tensors_grad", broadcast_tensors_grad>(kNumbers | kComplex);
  registry.add<"crop", crop>(kAllTypes);
  registry.add<"crop_grad", crop_grad>(kAllTypes);
  registry.add<"channel_shuffle", channel_shuffle<true>>(kAllTypes);
  registry.add<"channel_shuffle_grad", channel_shuffle<false>>(kAllTypes);
});

}  // namespace
}  // namespace paddle_opencl::plugin
