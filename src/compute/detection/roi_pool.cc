#include "compute/detection/roi_pool.h"

#include "compute/copy/cast.h"
#include "compute/detection/roi.formula.h"
#include "compute/gemm/contract.h"
#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "compute/pooling/regions.h"

namespace paddle_opencl::compute {
namespace {

// The bins of each box, as Regions has them.
Temporary bin_bounds(const Target& target, const RoiPool& form, const Dims& image, const Dims& pooled,
                     bool by_position) {
  Temporary bounds = target.temporary(DType::kInt32, {form.boxes.shape[0], pooled[2] + pooled[3], 2});
  for (int axis = 0; axis < 2; ++axis) {
    const View own = bounds.sliced(1, axis == 0 ? 0 : pooled[2], pooled[2 + axis]);
    map(target,
        formulas::roi_pool_bin{.low = form.boxes.sliced(1, 1 - axis, 1),
                               .high = form.boxes.sliced(1, 3 - axis, 1),
                               .bin = Operand::index_along({own.shape[1]}, 0),
                               .bins = own.shape[1],
                               .image_size = image[2 + axis],
                               .scale = form.scale,
                               .rounds_first = by_position},
        {.first = own.at(2, 0), .end = own.at(2, 1)},
        form.boxes.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32);
  }
  return bounds;
}

}  // namespace

void roi_pool(const Target& target, const RoiPool& form, const View& x, const View& y, const View& positions) {
  pool_regions(target, {.bounds = bin_bounds(target, form, x.shape, y.shape, false), .images = form.images}, x, y,
               positions);
}

void roi_pool_grad(const Target& target, const View& images, const View& positions, const View& dy, const View& dx) {
  const Temporary places = mapped(target,
                                  formulas::batch_position{.position = positions,
                                                           .image = images.reshaped({dy.shape[0], 1, 1, 1}),
                                                           .channel = Operand::index_along(dy.shape, 1),
                                                           .channels = dx.shape[1],
                                                           .pixels = dx.shape[2] * dx.shape[3]},
                                  DType::kInt64);
  add_to_zeros(target, select_along(target, dx.flat(), 0, places.flat(), Negative::kSelectsNothing), dy.flat());
}

void psroi_pool(const Target& target, const RoiPool& form, const View& x, const View& y) {
  require(x.shape[1] == y.shape[1] * y.shape[2] * y.shape[3],
          "x has {} channels, but {} for each of {} by {} bins are needed", x.shape[1], y.shape[1], y.shape[2],
          y.shape[3]);
  pool_regions(target,
               {.bounds = bin_bounds(target, form, x.shape, y.shape, true), .images = form.images, .by_position = true},
               x, y, std::nullopt);
}

// A bin is some rows by some columns, so the sum over the boxes is a product. Axes are [box, image, channel, bin row,
// bin column, row, column].
void psroi_pool_grad(const Target& target, const RoiPool& form, const View& dy, const View& dx) {
  const int64_t count = dy.shape[0], channels = dy.shape[1], height = dy.shape[2], width = dy.shape[3];
  const Temporary bounds = bin_bounds(target, form, dx.shape, dy.shape, true);
  const Temporary rows = target.temporary(math_type(dx.dtype), {count, 1, channels, height, width, dx.shape[2], 1});
  const Temporary columns = target.temporary(rows.dtype, {count, dx.shape[0], 1, 1, width, 1, dx.shape[3]});
  const auto side = [&](int axis, int end) {
    View along = bounds.sliced(1, axis == 0 ? 0 : height, axis == 0 ? height : width).at(2, end);
    for (const int at : {1, 1, axis == 0 ? 4 : 1, 5, 6}) along = along.unsqueezed(at);
    return along;
  };
  map(target,
      formulas::bin_share{.dy = dy.reshaped({count, 1, channels, height, width, 1, 1}),
                          .i = Operand::index_along(rows.shape, 5),
                          .first = side(0, 0),
                          .end = side(0, 1),
                          .image = 0,
                          .own_image = 0},
      {.share = rows});
  map(target,
      formulas::bin_share{.dy = 1.0,
                          .i = Operand::index_along(columns.shape, 6),
                          .first = side(1, 0),
                          .end = side(1, 1),
                          .image = Operand::index_along(columns.shape, 1),
                          .own_image = form.images.reshaped({count, 1, 1, 1, 1, 1, 1})},
      {.share = columns}, rows.dtype);
  const Temporary sums =
      target.temporary(rows.dtype, {1, dx.shape[0], channels, height, width, dx.shape[2], dx.shape[3]});
  contract(target, rows, columns, sums);
  cast(target, sums.reshaped(dx.shape), dx);
}

}  // namespace paddle_opencl::compute
