// Pooling over the whole pixels of boxes.

#include "compute/copy/cast.h"
#include "compute/gemm/contract.h"
#include "compute/map/map.h"
#include "compute/pooling/regions.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/indexing/selections.h"
#include "plugin/kernels/vision/box_counts.h"

namespace paddle_opencl::plugin {
namespace {

// The bins of each box, as Regions has them.
Temporary bounds_of(const Context& ctx, const Dims& image, In boxes, const Dims& pooled, float scale,
                    bool by_position) {
  require(boxes.dims().size() == 2 && boxes.dims()[1] == 4, "boxes must be [n, 4], not {}", shape_of(boxes));
  const View corners = ctx.view(boxes);
  Temporary bounds = ctx.temporary(DType::kInt32, {corners.shape[0], pooled[2] + pooled[3], 2});
  for (int axis = 0; axis < 2; ++axis) {
    const View own = bounds.sliced(1, axis == 0 ? 0 : pooled[2], pooled[2 + axis]);
    // Products are divided last, so that a bin that ends on a pixel's edge does so exactly.
    compute::map(
        ctx,
        "low, high, i, bins, size, scale, late => start = where(late != 0, round(low) * scale, round(low * scale));"
        "extent = where(late != 0, larger((round(high) + 1) * scale - start, C(0.1)), larger(round(high * scale) - "
        "start + 1, C(1)));"
        "a = floor(divided(i * extent, bins) + start), b = ceil(divided((i + 1) * extent, bins) + start);"
        "where(a > 0, smaller(a, size), 0), where(b > 0, smaller(b, size), 0)",
        {corners.sliced(1, 1 - axis, 1), corners.sliced(1, 3 - axis, 1), Operand::index_along({own.shape[1]}, 0),
         own.shape[1], image[2 + axis], scale, by_position},
        {own.at(2, 0), own.at(2, 1)}, corners.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
  }
  return bounds;
}

void roi_pool(const Context& ctx, In x, In boxes, Maybe counts, int height, int width, float scale, Out out,
              Out positions) {
  const View from = ctx.view(x), to = ctx.output(out, x.dtype(), {boxes.dims()[0], from.shape[1], height, width});
  const View found = ctx.output(positions, DataType::INT64, to.shape);
  if (to.empty()) return;
  const Temporary images = images_of(ctx, from.shape[0], boxes, counts, DType::kInt64);
  compute::pool_regions(ctx, {.bounds = bounds_of(ctx, from.shape, boxes, to.shape, scale, false), .images = images},
                        from, to, found);
}

void roi_pool_grad(const Context& ctx, In x, In boxes, Maybe counts, In positions, In dout, int /*height*/,
                   int /*width*/, float /*scale*/, Out dx) {
  const View to = ctx.zeros(dx, dout.dtype(), x), from = ctx.view(dout);
  if (from.empty() || to.empty()) return;
  const Temporary images = images_of(ctx, to.shape[0], boxes, counts, DType::kInt64),
                  places = ctx.temporary(DType::kInt64, from.shape);
  compute::map(ctx,
               "position, image, channel, channels, plane => where(position < 0, -1, (image * channels + channel) * "
               "plane + position)",
               {ctx.view(positions), images.reshaped({images.size(), 1, 1, 1}), Operand::index_along(from.shape, 1),
                to.shape[1], to.shape[2] * to.shape[3]},
               {places});
  add_to_zeros(ctx, compute::select_along(ctx, to.flat(), 0, places.flat(), compute::Negative::kSelectsNothing),
               from.flat());
}

void psroi_pool(const Context& ctx, In x, In boxes, Maybe counts, int height, int width, int channels, float scale,
                Out out) {
  const View from = ctx.view(x), to = ctx.output(out, x.dtype(), {boxes.dims()[0], channels, height, width});
  if (to.empty()) return;
  require(from.shape[1] == int64_t{channels} * height * width,
          "x has {} channels, but {} for each of {} by {} bins are needed", from.shape[1], channels, height, width);
  const Temporary images = images_of(ctx, from.shape[0], boxes, counts, DType::kInt64);
  compute::pool_regions(
      ctx, {.bounds = bounds_of(ctx, from.shape, boxes, to.shape, scale, true), .images = images, .by_position = true},
      from, to, std::nullopt);
}

// A bin is some rows by some columns, so the sum over the boxes is a product. Axes are [box, image, channel, bin row,
// bin column, row, column].
void psroi_pool_grad(const Context& ctx, In x, In boxes, Maybe counts, In dout, int height, int width, int channels,
                     float scale, Out dx) {
  const View to = ctx.zeros(dx, dout.dtype(), x), from = ctx.view(dout);
  if (from.empty() || to.empty()) return;
  const int64_t count = from.shape[0];
  const Temporary images = images_of(ctx, to.shape[0], boxes, counts, DType::kInt64),
                  bounds = bounds_of(ctx, to.shape, boxes, from.shape, scale, true);
  const Temporary rows = ctx.temporary(math_type(to.dtype), {count, 1, channels, height, width, to.shape[2], 1});
  const Temporary columns = ctx.temporary(rows.dtype, {count, to.shape[0], 1, 1, width, 1, to.shape[3]});
  const auto side = [&](int axis, int end) {
    View along = bounds.sliced(1, axis == 0 ? 0 : height, axis == 0 ? height : width).at(2, end);
    for (const int at : {1, 1, axis == 0 ? 4 : 1, 5, 6}) along = along.unsqueezed(at);
    return along;
  };
  constexpr std::string_view kShare =
      "d, i, start, end, image, own => where((i >= start) & (i < end) & (image == own), d / (end - start), 0)";
  compute::map(ctx, kShare,
               {from.reshaped({count, 1, channels, height, width, 1, 1}), Operand::index_along(rows.shape, 5),
                side(0, 0), side(0, 1), 0, 0},
               {rows});
  compute::map(ctx, kShare,
               {1.0, Operand::index_along(columns.shape, 6), side(1, 0), side(1, 1),
                Operand::index_along(columns.shape, 1), images.reshaped({count, 1, 1, 1, 1, 1, 1})},
               {columns}, rows.dtype);
  const Temporary sums = ctx.temporary(rows.dtype, {1, to.shape[0], channels, height, width, to.shape[2], to.shape[3]});
  compute::contract(ctx, rows, columns, sums);
  compute::cast(ctx, sums.reshaped(to.shape), to);
}

const KernelGroup kRoiPoolKernels([](Registry& registry) {
  registry.add<"roi_pool", roi_pool>(kFloats | kIndices);
  registry.add<"roi_pool_grad", roi_pool_grad>(kFloats | kIndices);
  registry.add<"psroi_pool", psroi_pool>(kFloats);
  registry.add<"psroi_pool_grad", psroi_pool_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
