#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "plugin/kernels/group.h"
#include "plugin/kernels/images.h"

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

// Where each element of a padded volume comes from.
compute::Selection sources(const Context& ctx, const View& x, const Dims& padded, const Dims& before, Text mode) {
  require(mode == "reflect" || mode == "replicate" || mode == "circular", "there is no padding mode '{}'", mode);
  compute::Formula formula = "i, n => modulo(i, n)";
  if (mode == "replicate") formula = "i, n => clip(i, C(0), n - 1)";
  if (mode == "reflect") formula = "i, n => folded = modulo(i, 2 * n - 2); smaller(folded, 2 * n - 2 - folded)";
  std::array<Temporary, 3> owners;
  std::array<View, 3> indices;
  for (int i = 0; i < 3; ++i) {
    const View& index = owners.at(i) = ctx.temporary(DType::kInt64, {padded[2 + i]});
    compute::map(ctx, formula, {Operand::position(index.shape, {1}, -before[i]), x.shape[2 + i]}, {index});
    indices.at(i) = index.with_rank(3).swapped(i, 2);
  }
  return compute::select_block(ctx, x, 2, indices);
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
    if (!whole.empty()) compute::gather(ctx, sources(ctx, image, shape, before, mode), whole);
    return;
  }
  const auto [from, to] = common_part(image, whole, before, 2);
  fill_with(ctx, whole, value);
  compute::copy(ctx, from, to);
}

void pad3d_grad(const Context& ctx, In x, In dout, const IntArray& paddings, Text mode, double /*value*/, Text format,
                Out dx) {
  const View image = channels_first(ctx.zeros(dx, dout.dtype(), x), format);
  const View whole = channels_first(ctx.view(dout), format);
  if (mode != "constant") {
    compute::scatter(ctx, sources(ctx, image, whole.shape, leading(paddings), mode), whole,
                     {.merge = compute::Merge::kSum});
    return;
  }
  const auto [to, from] = common_part(image, whole, leading(paddings), 2);
  compute::copy(ctx, from, to);
}

void add_kernels(Registry& registry) {
  registry.add<"pad", pad>(kAllTypes);
  registry.add<"pad_grad", pad_grad>(kAllTypes);
  registry.add<"pad3d", pad3d>(kAllTypes);
  registry.add<"pad3d_grad", pad3d_grad>(kNumbers | kComplex);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
