// Reading images at points that other tensors give.

#include "compute/convolution/convolution.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/gemm/matmul.h"
#include "compute/map/map.h"
#include "compute/resize/sample.formula.h"
#include "compute/resize/sample.h"
#include "compute/window/patches.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Sampler;
using compute::with_point_axes;

// A grid's points in pixels, and how fast those move with it. The grid lists the last axis first.
struct GridPoints {
  Temporary pixels;  // [axis, batch, 1, points...]
  Temporary slopes;
  Sampler::Coordinates coordinates;

  static View by_axis(const View& grid) { return grid.moved(grid.rank() - 1, 0).flipped(0).unsqueezed(2); }

  GridPoints(const Context& ctx, In x, In grid, Text mode, Text padding, bool align_corners, bool with_slopes) {
    require(mode == "bilinear" || mode == "nearest", "there is no mode '{}'", mode);
    require(padding == "zeros" || padding == "border" || padding == "reflection", "there is no padding '{}'", padding);
    const View from = by_axis(ctx.view(grid));
    pixels = ctx.temporary(math_type(dtype_of(x.dtype())), from.shape);
    if (with_slopes) slopes = ctx.temporary(pixels.dtype, from.shape);
    for (int axis = 0; axis < from.shape[0]; ++axis) {
      compute::map(ctx,
                   formulas::grid_pixel{.coordinate = from.at(0, axis),
                                        .size = x.dims()[2 + axis],
                                        .margin = align_corners ? 0 : 0.5,
                                        .clips = padding != "zeros",
                                        .formula = padding == "reflection" ? formulas::grid_pixel::reflected()
                                                                           : formulas::grid_pixel::definition()},
                   {.at = pixels.at(0, axis), .slope = with_slopes ? Output(slopes.at(0, axis)) : std::nullopt},
                   pixels.dtype);
      coordinates.push_back({.at = pixels.at(0, axis), .nearest = mode == "nearest"});
    }
  }
};

void grid_sample(const Context& ctx, In x, In grid, Text mode, Text padding, bool align_corners, Out out) {
  const GridPoints points(ctx, x, grid, mode, padding, align_corners, false);
  Sampler(ctx, with_point_axes(ctx.view(x), 2, points.coordinates.size()), points.coordinates)
      .sample(ctx.output(out, x.dtype()));
}

void grid_sample_grad(const Context& ctx, In x, In grid, In dout, Text mode, Text padding, bool align_corners, Out dx,
                      Out dgrid) {
  const GridPoints points(ctx, x, grid, mode, padding, align_corners, dgrid != nullptr);
  const Sampler sampler(ctx, with_point_axes(ctx.view(x), 2, points.coordinates.size()), points.coordinates);
  if (dx != nullptr) sampler.add_gradient(ctx.view(dout), ctx.zeros(dx, x.dtype(), x));
  if (dgrid == nullptr) return;
  const Temporary in_pixels = ctx.temporary(points.pixels.dtype, points.pixels.shape);
  compute::FixedVector<Output, 4> gradients;
  for (int axis = 0; axis < points.coordinates.size(); ++axis) gradients.push_back(in_pixels.at(0, axis));
  sampler.point_gradients(ctx.view(dout), gradients);
  compute::map(ctx, "x, y => x * y", {in_pixels, points.slopes}, {GridPoints::by_axis(*ctx.output_like(dgrid, grid))});
}

// A row (x, y, [z,] 1) for each pixel of an image of this shape, from -1 to 1.
Temporary homogeneous_points(const Context& ctx, const Dims& image, DType dtype, bool align_corners) {
  Dims shape(image.begin() + 2, image.end());
  const int rank = shape.size();
  const int64_t count = compute::product(shape);
  shape.push_back(rank + 1);
  const Temporary points = ctx.temporary(math_type(dtype), shape);
  fill_with(ctx, points, 1);
  for (int axis = 0; axis < rank; ++axis) {
    const View to = points.at(rank, rank - 1 - axis);
    compute::map(ctx, "i, size, span => where(span == 0, -1, divided(2 * i + 1 - size, span))",
                 {Operand::index_along(to.shape, axis), shape[axis], shape[axis] - (align_corners ? 1 : 0)}, {to},
                 to.dtype);
  }
  return {points.reshaped({count, rank + 1}), points.owner};
}

void affine_grid(const Context& ctx, In theta, const IntArray& image, bool align_corners, Out out) {
  Dims shape = to_dims(image);
  const Temporary points = homogeneous_points(ctx, shape, dtype_of(theta.dtype()), align_corners);
  const Temporary maps = compute::with_dtype(ctx, ctx.view(theta), points.dtype);
  const Temporary grid = ctx.temporary(points.dtype, {maps.shape[0], points.shape[0], maps.shape[1]});
  compute::matmul(ctx, points, maps.swapped(1, 2), grid);
  shape.erase(1);
  shape[0] = maps.shape[0];
  shape.push_back(maps.shape[1]);
  compute::cast(ctx, grid.reshaped(shape), ctx.output(out, theta.dtype(), shape));
}

void affine_grid_grad(const Context& ctx, In dout, const IntArray& image, bool align_corners, Out dtheta) {
  const Temporary points = homogeneous_points(ctx, to_dims(image), dtype_of(dout.dtype()), align_corners);
  const Temporary gradient = compute::with_dtype(ctx, ctx.view(dout), points.dtype);
  const Temporary maps = ctx.temporary(points.dtype, {gradient.shape[0], gradient.shape.back(), points.shape[1]});
  compute::matmul(ctx, gradient.reshaped({maps.shape[0], points.shape[0], maps.shape[1]}).swapped(1, 2), points, maps);
  compute::cast(ctx, maps, ctx.output(dtheta, dout.dtype(), maps.shape));
}

// A deformable convolution samples [batch, offset group, channel, tap row, tap column, output row, output column], and
// is then a pointwise one.
class Deformable {
 public:
  Deformable(const Context& ctx, In x, In offsets, In filter, Maybe mask, Ints strides, Ints paddings, Ints dilations,
             int offset_groups, int groups)
      : points_{x.dims()[0],       offset_groups,    1, filter.dims()[2], filter.dims()[3],
                offsets.dims()[2], offsets.dims()[3]},
        pixels_(ctx.temporary(math_type(dtype_of(x.dtype())), by_axis(ctx.view(offsets)).shape)),
        pointwise_{.window = {{}, {}}, .groups = groups} {
    for (int axis = 0; axis < 2; ++axis) {
      Dims steps = Dims::filled(points_.size(), 0);
      steps[3 + axis] = dilations.at(axis);
      steps[5 + axis] = strides.at(axis);
      // A tap exactly one pixel before the image has no slope in Paddle, so it moves further out.
      compute::map(ctx, "offset, tap => where(offset + tap == -1, -2, offset + tap)",
                   {by_axis(ctx.view(offsets)).at(0, axis), Operand::position(points_, steps, -paddings.at(axis))},
                   {pixels_.at(0, axis)});
    }
    sampler_.emplace(ctx, with_point_axes(ctx.view(x).split(1, offset_groups), 3, 4),
                     Sampler::Coordinates{{pixels_.at(0, 0)}, {pixels_.at(0, 1)}}, ctx.view_or(mask, points_, 1));
    Dims shape = points_;
    shape[2] = x.dims()[1] / offset_groups;
    samples_ = ctx.temporary(dtype_of(x.dtype()), shape);
  }

  View by_axis(const View& offsets) const {
    Dims shape = points_;
    shape.insert(5, 2);
    return offsets.reshaped(shape).moved(5, 0);
  }
  View as_points(const View& mask) const { return mask.reshaped(points_); }
  static View as_pointwise(const View& filter) {
    return filter.reshaped({filter.shape[0], filter.around(0).shape[2], 1, 1});
  }
  View columns() const {
    const Dims& shape = samples_.shape;
    return samples_.reshaped({shape[0], shape[1] * shape[2] * shape[3] * shape[4], shape[5], shape[6]});
  }
  const View& samples() const { return samples_; }
  const Sampler& sampler() const { return *sampler_; }
  const compute::Convolution& pointwise() const { return pointwise_; }

 private:
  Dims points_;
  Temporary pixels_;
  compute::Convolution pointwise_;
  std::optional<Sampler> sampler_;
  Temporary samples_;
};

void deformable_conv(const Context& ctx, In x, In offsets, In filter, Maybe mask, Ints strides, Ints paddings,
                     Ints dilations, int offset_groups, int groups, int /*images_at_once*/, Out out) {
  const Deformable layer(ctx, x, offsets, filter, mask, strides, paddings, dilations, offset_groups, groups);
  layer.sampler().sample(layer.samples());
  compute::convolve(ctx, layer.pointwise(), layer.columns(), Deformable::as_pointwise(ctx.view(filter)),
                    ctx.output(out, x.dtype()));
}

void deformable_conv_grad(const Context& ctx, In x, In offsets, In filter, Maybe mask, In dout, Ints strides,
                          Ints paddings, Ints dilations, int offset_groups, int groups, int /*images_at_once*/, Out dx,
                          Out doffsets, Out dfilter, Out dmask) {
  const Deformable layer(ctx, x, offsets, filter, mask, strides, paddings, dilations, offset_groups, groups);
  if (const Output to = ctx.output_like(dfilter, filter)) {
    layer.sampler().sample(layer.samples());
    compute::convolve_filter_grad(ctx, layer.pointwise(), layer.columns(), ctx.view(dout),
                                  Deformable::as_pointwise(*to));
  }
  compute::convolve_transposed(ctx, layer.pointwise(), ctx.view(dout), Deformable::as_pointwise(ctx.view(filter)),
                               layer.columns());
  if (dx != nullptr) layer.sampler().add_gradient(layer.samples(), ctx.zeros(dx, x.dtype(), x));
  auto gradients = compute::FixedVector<Output, 4>::filled(3, std::nullopt);
  if (const Output to = ctx.output_like(doffsets, offsets)) {
    gradients[0] = layer.by_axis(*to).at(0, 0);
    gradients[1] = layer.by_axis(*to).at(0, 1);
  }
  if (mask && dmask != nullptr) gradients[2] = layer.as_points(*ctx.output_like(dmask, *mask));
  layer.sampler().point_gradients(layer.samples(), gradients);
}

const KernelGroup kGridSampleKernels([](Registry& registry) {
  registry.add<"grid_sample", grid_sample>(kFloats);
  registry.add<"grid_sample_grad", grid_sample_grad>(kFloats);
  registry.add<"affine_grid", affine_grid>(kFloats);
  registry.add<"affine_grid_grad", affine_grid_grad>(kFloats);
  registry.add<"deformable_conv", deformable_conv>(kFloats);
  registry.add<"deformable_conv_grad", deformable_conv_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
