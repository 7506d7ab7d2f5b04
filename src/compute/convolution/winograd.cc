#include "compute/convolution/winograd.h"

#include "compute/convolution/winograd_transform.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/gemm/matmul.h"

// Every pass is a matrix product at each point. Of the planes of the input, the filter and the output, it transforms
// two inwards, multiplies them, and transforms the third outwards.

namespace paddle_opencl::compute::winograd {
namespace {

// The planes of a product's right factor, for transforming `images`. A CPU has them in panels, and so packs nothing.
Temporary right_factor(const Target& target, const Plan& plan, int64_t tiles, const View& images) {
  if (plan.panel == 0) return planes_for(target, plan.tile, tiles, images);
  return planes(target, plan.tile, {ceil_div(images.shape[1], plan.panel), tiles, plan.panel});
}

// The planes of left [points, rows, depth] times a right factor, for transforming into `images`.
Temporary multiply(const Target& target, const Plan& plan, const View& left, const View& right, const View& images) {
  if (plan.panel == 0) {
    Temporary products = planes_for(target, plan.tile, left.shape[1], images);
    matmul(target, left, right, products);
    return products;
  }
  Temporary products = planes(target, plan.tile, {left.shape[1], right.shape[1] * plan.panel});
  multiply_packed(target, left, right, products);
  return products;
}

// A GPU's bands are whole vectors of tiles.
int64_t tiles_in_band(const Plan& plan, const Tiling& tiling) {
  return std::min(plan.band, round_up(plan.tiles - tiling.first, plan.panel == 0 ? kGpuVector : 1));
}

// The planes of a band of dy, as [points, channels, tiles]. A CPU's product needs each row to be contiguous.
Temporary gradients_by_channel(const Target& target, const Plan& plan, const Tiling& tiling, const View& dy) {
  const Temporary by_tile = planes_for(target, plan.tile, tiles_in_band(plan, tiling), dy);
  transform_gradient(target, tiling, dy, by_tile);
  if (plan.panel == 0) return {by_tile.swapped(1, 2), by_tile.owner};
  Temporary result = planes(target, plan.tile, {by_tile.shape[2], by_tile.shape[1]});
  copy(target, by_tile.swapped(1, 2), result);
  return result;
}

// The filter is [in, out, 3, 3].
void correlate(const Target& target, const Plan& plan, const Window& window, const View& x, const View& filter,
               const View& y) {
  Temporary weights;
  for (Tiling tiling = tiling_of(plan.tile, y.shape); tiling.first < plan.tiles; tiling.first += plan.band) {
    const Temporary inputs = planes_for(target, plan.tile, tiles_in_band(plan, tiling), x);
    transform_input(target, tiling, window, x, inputs);
    for (int64_t first = 0; first < y.shape[1]; first += plan.chunk) {
      const int64_t count = std::min(plan.chunk, y.shape[1] - first);
      const View taps = filter.sliced(1, first, count);
      const View results = y.sliced(1, first, count);
      if (tiling.first == 0 || count < y.shape[1]) {
        weights = {};  // so that the next chunk gets the same memory, which is in the cache
        weights = right_factor(target, plan, x.shape[1], taps);
        transform_filter(target, plan.tile, taps, weights);
      }
      transform_output(target, tiling, multiply(target, plan, inputs, weights, results), results,
                       Definition{.x = x.unsqueezed(1), .weights = taps.swapped(0, 1).unsqueezed(0), .window = window});
    }
  }
}

}  // namespace

void convolve(const Target& target, const Plan& plan, const Convolution& form, const View& x, const View& filter,
              const View& y) {
  correlate(target, plan, form.window, x, filter.swapped(0, 1), y);
}

void convolve_transposed(const Target& target, const Plan& plan, const Convolution& form, const View& y,
                         const View& filter, const View& x) {
  Window mirrored = form.window;
  for (WindowAxis& each : mirrored) each.origin = 1 - kTaps - each.origin;
  correlate(target, plan, mirrored, y, filter.flipped(2).flipped(3), x);
}

void convolve_filter_grad(const Target& target, const Plan& plan, const Convolution& form, const View& x,
                          const View& dy, const View& dfilter) {
  // A narrow float must not round between bands.
  const bool narrow = dfilter.dtype != DType::kFloat32;
  const Temporary sums = narrow ? target.temporary(DType::kFloat32, dfilter.shape) : Temporary{dfilter, nullptr};
  for (Tiling tiling = tiling_of(plan.tile, dy.shape); tiling.first < plan.tiles; tiling.first += plan.band) {
    const Temporary gradients = gradients_by_channel(target, plan, tiling, dy);
    const Temporary inputs = right_factor(target, plan, tiles_in_band(plan, tiling), x);
    transform_input(target, tiling, form.window, x, inputs);
    const Band band{.is_first = tiling.first == 0, .is_last = tiling.first + plan.band >= plan.tiles};
    for (int64_t first = 0; first < dy.shape[1]; first += plan.chunk) {
      const int64_t count = std::min(plan.chunk, dy.shape[1] - first);
      const View left = gradients.sliced(1, first, count);
      const View results = sums.sliced(0, first, count);
      transform_filter_grad(target, plan.tile, band, multiply(target, plan, left, inputs, results), results,
                            {.x = x.swapped(0, 1).unsqueezed(0),
                             .weights = dy.sliced(1, first, count).swapped(0, 1).unsqueezed(1),
                             .window = form.window});
    }
  }
  if (narrow) cast(target, sums, dfilter);
}

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y) {
  convolve(target, plan_for(target.capabilities(), Pass::kForward, x.shape, y.shape), form, x, filter, y);
}

void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x) {
  convolve_transposed(target, plan_for(target.capabilities(), Pass::kTransposed, x.shape, y.shape), form, y, filter, x);
}

void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter) {
  convolve_filter_grad(target, plan_for(target.capabilities(), Pass::kFilterGrad, x.shape, dy.shape), form, x, dy,
                       dfilter);
}

}  // namespace paddle_opencl::compute::winograd
