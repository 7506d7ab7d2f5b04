#include <utility>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/batching.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/nn/images.h"

namespace paddle_opencl::plugin {
namespace {

// The part that a tensor and its padded form have in common. `paddings` come before each axis; negative ones crop.
std::pair<View, View> common_part(View plain, View padded, const Dims& paddings, int first_axis) {
  for (int axis = first_axis; axis < plain.rank(); ++axis) {
    const int64_t before = paddings[axis - first_axis];
    const int64_t cropped = std::max<int64_t>(-before, 0);
    const int64_t added = std::max<int64_t>(before, 0);
    const int64_t size = std::max<int64_t>(std::min(plain.shape[axis] - cropped, padded.shape[axis] - added), 0);
    plain = plain.sliced(axis, cropped, size);
    padded = padded.sliced(axis, added, size);
  }
  return {plain, padded};
}

Dims leading(Ints paddings) {
  Dims before;
  for (size_t i = 0; i < paddings.size(); i += 2) before.push_back(paddings[i]);
  return before;
}

void pad(const Context& ctx, In x, Ints paddings, const Scalar& value, Out out) {
  const View whole = ctx.output(out, x.dtype());
  const auto [from, to] = common_part(ctx.view(x), whole, leading(paddings), 0);
  fill_with(ctx, whole, value);
  compute::copy(ctx, from, to);
}

void pad_grad(const Context& ctx, In dout, Ints paddings, const Scalar& /*value*/, Out dx) {
  Dims shape = shape_of(dout);
  for (int axis = 0; axis < shape.size(); ++axis) shape[axis] -= paddings.at(2 * axis) + paddings.at(2 * axis + 1);
  const View whole = ctx.output(dx, dout.dtype(), shape);
  const auto [to, from] = common_part(whole, ctx.view(dout), leading(paddings), 0);
  if (to.shape != whole.shape) compute::zero(ctx, whole);
  compute::copy(ctx, from, to);
}

// Paddle lists the last axis first.
Dims leading(const IntArray& paddings) {
  require(paddings.size() == 6, "needs 6 paddings, but got {}", paddings.GetData());
  return {paddings[4], paddings[2], paddings[0]};
}

// Along one axis: `count` padded elements from `to` on are those from `from` on, `step` apart.
struct Stretch {
  int64_t to, count, from, step;
};

std::vector<Stretch> stretches_of(int64_t size, int64_t before, int64_t padded, Text mode) {
  require(mode == "reflect" || mode == "replicate" || mode == "circular", "there is no padding mode '{}'", mode);
  std::vector<Stretch> stretches;
  for (int64_t to = 0; to < padded; to += stretches.back().count) {
    const int64_t i = to - before;
    const int64_t left = std::min(i < 0 ? -i : padded, padded - to);
    const int64_t wrapped = (i % size + size) % size;
    if (wrapped == i || (mode == "circular" && size > 1)) {
      stretches.push_back({to, std::min(left, size - wrapped), wrapped, 1});
    } else if (mode == "reflect") {
      stretches.push_back({to, left, i < 0 ? -i : 2 * size - 2 - i, -1});
    } else {
      stretches.push_back({to, left, i < 0 ? 0 : size - 1, 0});
    }
  }
  // The longest that is no repetition comes first.
  std::ranges::sort(stretches, {}, [](const Stretch& each) { return std::pair(-each.step * each.count, each.to); });
  return stretches;
}

// Calls `visit(part of the image, part of the padded one)` for boxes that cover the latter. The first may broadcast.
template <class Visit>
void each_box(const View& image, const View& whole, const Dims& before, Text mode, const Visit& visit, int axis = 2) {
  if (axis == image.rank()) {
    visit(image, whole);
    return;
  }
  for (const auto& [to, count, from, step] :
       stretches_of(image.shape[axis], before[axis - 2], whole.shape[axis], mode)) {
    each_box(step == 0 ? image.sliced(axis, from, 1) : image.sliced(axis, from, count, step),
             whole.sliced(axis, to, count), before, mode, visit, axis + 1);
  }
}

void pad3d(const Context& ctx, In x, const IntArray& paddings, Text mode, double value, Text format, Out out) {
  const View image = channels_first(ctx.view(x), format);
  const Dims before = leading(paddings);
  Dims shape = image.shape;
  for (int i = 0; i < 3; ++i) shape[2 + i] += before[i] + paddings[5 - 2 * i];
  const View whole = channels_first(ctx.output(out, x.dtype(), in_format(shape, format)), format);
  if (mode != "constant") {
    for (int i = 0; i < 6; ++i) {
      const int64_t size = image.shape[4 - i / 2];
      require(whole.empty() || paddings[i] <= 0 || size > (mode == "reflect" ? paddings[i] : 0),
              "an axis of size {} is too short for {} padding of {}", size, mode, paddings[i]);
    }
    if (whole.empty()) return;
    const compute::Batching batching(ctx);
    each_box(image, whole, before, mode, [&](const View& from, const View& to) { compute::copy(batching, from, to); });
    return;
  }
  const auto [from, to] = common_part(image, whole, before, 2);
  fill_with(ctx, whole, value);
  compute::copy(ctx, from, to);
}

void pad3d_grad(const Context& ctx, In x, In dout, const IntArray& paddings, Text mode, double /*value*/, Text format,
                Out dx) {
  const View image = channels_first(ctx.output(dx, dout.dtype(), shape_of(x)), format);
  const View whole = channels_first(ctx.view(dout), format);
  if (mode == "constant" || whole.empty()) {
    const auto [to, from] = common_part(image, whole, leading(paddings), 2);
    if (to.shape != image.shape) compute::zero(ctx, image);
    compute::copy(ctx, from, to);
    return;
  }
  // Narrow floats must not round in between.
  const DType working = is_float(image.dtype) ? math_type(image.dtype) : image.dtype;
  const Temporary sums =
      working == image.dtype ? Temporary{image, nullptr} : ctx.temporary_like(image, working, image.shape);
  bool started = false;
  each_box(sums, whole, leading(paddings), mode, [&](const View& to, const View& from) {
    if (!std::exchange(started, true)) {
      if (to.shape != sums.shape) compute::zero(ctx, sums);
      compute::sum_to(ctx, from, to);
    } else if (from.shape == to.shape) {
      compute::add(ctx, to, from, to);
    } else {
      const Temporary part = ctx.temporary(working, to.shape);
      compute::sum_to(ctx, from, part);
      compute::add(ctx, to, part, to);
    }
  });
  compute::cast(ctx, sums, image);
}

const KernelGroup kPadKernels([](Registry& registry) {
  registry.add<"pad", pad>(kAllTypes);
  registry.add<"pad_grad", pad_grad>(kAllTypes);
  registry.add<"pad3d", pad3d>(kAllTypes);
  registry.add<"pad3d_grad", pad3d_grad>(kNumbers | kComplex);
});

}  // namespace
}  // namespace paddle_opencl::plugin
