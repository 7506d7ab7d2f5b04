#include "compute/convolution/packed.h"
#include "compute/convolution/winograd.h"
#include "compute/convolution/winograd_params.cl.h"
#include "compute/convolution/winograd_transform.h"

// For predictors, whose filters are transformed once, on the host.

namespace paddle_opencl::compute {
namespace {

using winograd::Tile;

constexpr double kNear = WINOGRAD_NEAR;
constexpr double kFar = WINOGRAD_FAR;
constexpr int64_t kSide = winograd::side_of(Tile::kLarge) + 2;
constexpr int64_t kPoints = kSide * kSide;
constexpr int64_t kCachedPanels = 1 << 20;  // in bytes

// Each value of the filter's polynomial, over the product of that point's distances to the others.
std::array<double, kSide> large_points(double a, double b, double c) {
  const auto pair = [&](double point, double other) {
    return (a + point * b + point * point * c) * (1 / (2 * point * point * (point * point - other * other)));
  };
  return {a * (1 / (kNear * kNear * kFar * kFar)),
          pair(kNear, kFar),
          pair(-kNear, kFar),
          pair(kFar, kNear),
          pair(-kFar, kNear),
          c};
}

std::array<double, kSide> small_points(double a, double b, double c) {
  return {a, (a + b + c) / 2, (a - b + c) / 2, c};
}

}  // namespace

bool suits_winograd(const Capabilities& device, const Window& window, const Dims& filter, Dims y) {
  if (!winograd::fits(window) || std::min(filter[0], filter[1]) < kWholeVector) return false;
  if (device.cpu_style() || device.tuning.winograd == 2) return true;
  // On a GPU, a small image gains less than two more launches and a filter of four times the size cost.
  const Dims usual{1, filter[0], 64, 64};
  for (int i = 0; i < y.size(); ++i) y[i] = y[i] > 0 ? y[i] : usual[i];
  return winograd::packed_relative_cost(device, {y[0], filter[1], y[2], y[3]}, y) < 1;
}

bool suits_small_winograd(const Capabilities& device, const Window& window, const Dims& filter) {
  constexpr int64_t kMostPairs = 512 * 512;  // larger layers have too small images for their weights
  return device.has_bfloat16_dots() && winograd::fits_pairs(window, filter) && filter[0] * filter[1] <= kMostPairs;
}

bool winograd::fits_pairs(const Window& window, const Dims& filter) {
  constexpr int64_t kLeastChannels = 64;
  return fits(window) && std::min(filter[0], filter[1]) >= kLeastChannels && filter[1] % 2 == 0;
}

HostTensor winograd_panels(const Capabilities& device, Tile tile, const HostTensor& filter) {
  return winograd::panels_of(device, tile, tile == Tile::kSmall ? small_points : large_points, filter);
}

HostTensor winograd::panels_of(const Capabilities& device, Tile tile, Points at_points, const HostTensor& filter) {
  const int64_t side = winograd::side_of(tile) + 2;
  const int64_t pairs = filter.shape[0] * filter.shape[1];
  HostTensor transformed{.shape = {side * side, filter.shape[0], filter.shape[1]},
                         .values = std::vector<float>(side * side * pairs)};
  constexpr int64_t kAtOnce = 64;  // planes lie a power of two apart, so each gets whole cache lines at a time
  std::array<std::array<float, kAtOnce>, kPoints> points{};
  for (int64_t first = 0; first < pairs; first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, pairs - first);
    for (int64_t i = 0; i < count; ++i) {
      const float* g = &filter.values[(first + i) * 9];
      const std::array rows{at_points(g[0], g[1], g[2]), at_points(g[3], g[4], g[5]), at_points(g[6], g[7], g[8])};
      for (int64_t x = 0; x < side; ++x) {
        const auto column = at_points(rows[0][x], rows[1][x], rows[2][x]);
        for (int64_t y = 0; y < side; ++y) points[y * side + x][i] = static_cast<float>(column[y]);
      }
    }
    for (int64_t point = 0; point < side * side; ++point) {
      std::copy_n(points[point].begin(), count, &transformed.values[point * pairs + first]);
    }
  }
  return in_panels(device, transformed);
}

void convolve_winograd(const Target& target, const Window& window, const View& x, const View& panels, const View& y,
                       const Epilogue& epilogue, int zero) {
  const Capabilities& device = target.capabilities();
  const bool of_pairs = panels.rank() == 5, has_tiles = panel_tile_rows(device, panels.shape[3]) > 0;
  const bool only_whole = of_pairs || winograd::tile_of(panels) == Tile::kSmall;
  require(winograd::fits(window) && (only_whole ? has_tiles : panels.shape[0] == kPoints) &&
              panels.shape[2] * (of_pairs ? 2 : 1) == x.shape[3] && size_of(panels.dtype) == (of_pairs ? 2 : 4),
          "the packed weights {} do not fit; were they saved on another device?", panels.shape);
  const View from = x.moved(3, 1);
  const View to = y.moved(3, 1);
  winograd::Tiling tiling = winograd::tiling_of(Tile::kLarge, to.shape);
  const int64_t total = y.shape[0] * tiling.down * tiling.across;
  const winograd::Definition definition{.x = from.unsqueezed(1), .weights = panels, .window = window, .packed = true};
  if (only_whole || (has_tiles && panels.size() * 4 <= kCachedPanels)) {
    winograd::convolve_whole(target, to, definition, epilogue, zero);
    return;
  }
  const int64_t outputs = panels.shape[1] * panels.shape[3];
  // Tiles go through in bands that stay in the cache, but each band reads all of the weights again.
  const int64_t budget = std::max(winograd::band_bytes(device), device.cpu_style() ? panels.size() * 4 : 0);
  const int64_t band = ceil_div(total, ceil_div(total * kPoints * (x.shape[3] + outputs) * 4, budget));
  const Temporary inputs = winograd::planes(target, Tile::kLarge, {band, x.shape[3]});
  const Temporary products = winograd::planes(target, Tile::kLarge, {band, outputs});
  for (; tiling.first < total; tiling.first += band) {
    const int64_t count = std::min(band, total - tiling.first);
    winograd::transform_input(target, tiling, window, from, inputs.sliced(1, 0, count));
    multiply_packed(target, inputs.sliced(1, 0, count), panels, products.sliced(1, 0, count));
    winograd::transform_output(target, tiling, products.sliced(1, 0, count), to, definition, epilogue);
  }
}

}  // namespace paddle_opencl::compute
