#include <cmath>

#include "compute/convolution/winograd.h"
#include "compute/convolution/winograd_transform.h"

// When to take Winograd, and how. A pass relates images of the shape `from` to those of the shape `to`, which are
// tiled.

namespace paddle_opencl::compute::winograd {
namespace {

constexpr int64_t kGpuBandBytes = 32 << 20;
// With fewer tiles in a band, too much of the time goes into transforming the filter, or its gradient, again.
constexpr int64_t kLeastBand = 96;
constexpr int64_t kLeastGradientBand = 192;
// A CPU adds a band's terms one by one, and longer sums round more.
constexpr int64_t kMostCpuTerms = 384;
constexpr int64_t kCpuRows = 6;  // that its product takes at a time

// A pass has three or four programs to build and the estimates are rough, so it has to promise a clear gain.
constexpr int64_t kLeastChannels = 16;
constexpr double kMargin = 1.1;
constexpr double kLeastGain = 3e6;

// In the time that a large product takes for a multiply-add.
struct Costs {
  double product = 1;  // a multiply-add at a point
  double point = 0;    // writing an element of a plane and reading it again, with its transform
  double patch = 0;    // for the direct method, fetching an element of a patch
  double tap = 0;      // and one of the filter
  double launch = 0;
  int64_t rows = 1, columns = 1;  // to multiples of which a product is padded
};

// A CPU's were fitted to timings on PoCL with vectors of eight. A GPU's are not measured: they suppose that moving a
// float takes as long as 45 multiply-adds, and a launch 5 microseconds.
Costs costs_of(const Capabilities& device) {
  if (!device.cpu_style()) {
    // Intel counts each EU as a compute unit, so hundreds of them do not mean a larger GPU.
    const auto units = static_cast<double>(std::min<int64_t>(device.compute_units, 64));
    return {.point = 100, .tap = 45, .launch = 4e5 * units, .rows = 32, .columns = 32};
  }
  const auto lanes = static_cast<double>(device.vector_width);
  return {.product = 1.1,
          .point = 2.5 * lanes,
          .patch = 1.5 * lanes,
          .tap = 2.5 * lanes,
          .launch = 1e4 * lanes * static_cast<double>(device.compute_units),
          .rows = kCpuRows,
          .columns = 2 * device.vector_width};
}

std::pair<Dims, Dims> ends_of(Pass pass, const Dims& x, const Dims& y) {
  return pass == Pass::kTransposed ? std::pair(y, x) : std::pair(x, y);
}

double count(int64_t a, int64_t b, int64_t c = 1) {
  return static_cast<double>(a) * static_cast<double>(b) * static_cast<double>(c);
}

double direct_cost(const Costs& costs, const Dims& from, const Dims& to) {
  const int64_t pixels = to[0] * to[2] * to[3];
  const int64_t depth = kTaps * kTaps * from[1];
  return count(pixels, depth, to[1]) + costs.patch * count(pixels, depth) + costs.tap * count(depth, to[1]) +
         costs.launch;
}

double cost_of(const Costs& costs, Pass pass, const Plan& plan, int64_t in, int64_t out) {
  const int64_t bands = ceil_div(plan.tiles, plan.band);
  const int64_t chunks = ceil_div(out, plan.chunk);
  const auto points = static_cast<double>(points_of(plan.tile));
  if (pass == Pass::kFilterGrad) {
    const int64_t transposed = plan.panel > 0 ? out : 0;
    // A product has few terms for each sum that it stores.
    const double moved = count(plan.tiles, in + out + transposed) + 1.5 * count(bands, in, out);
    const double products = count(plan.tiles, round_up(out, costs.rows), round_up(in, costs.columns));
    return points * (costs.product * products + costs.point * moved) + costs.launch * count(bands, 3 + 2 * chunks);
  }
  const double moved = count(plan.tiles, in + out) + 0.8 * count(chunks > 1 ? bands : 1, in, out);
  const double products = count(round_up(plan.tiles, costs.rows), in, round_up(out, costs.columns));
  return points * (costs.product * products + costs.point * moved) + costs.launch * count(bands, 1 + 3 * chunks);
}

// The size of the pieces when `total` is cut as evenly as can be into multiples of `unit`, of at most `most` or one
// unit.
int64_t share_of(int64_t total, int64_t most, int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, std::max<int64_t>(most / unit, 1) * unit)), unit);
}

Plan plan_with(const Capabilities& device, Pass pass, const Dims& from, const Dims& to, Tile tile) {
  const Tiling tiling = tiling_of(tile, to);
  const bool on_cpu = device.cpu_style();
  const int64_t in = from[1];
  const int64_t out = to[1];
  const int64_t room = band_bytes(device) / (4 * points_of(tile));  // for floats at each point
  Plan plan{.tile = tile, .tiles = to[0] * tiling.down * tiling.across, .panel = on_cpu ? 2 * device.vector_width : 0};
  plan.chunk = std::min(on_cpu ? share_of(out, room / in, plan.panel) : share_of(out, 2 * room / in, kGpuVector), out);
  if (pass == Pass::kFilterGrad) {
    const int64_t most = std::max(room / (in + out), kLeastGradientBand);
    plan.band = on_cpu ? share_of(plan.tiles, std::min(most, kMostCpuTerms), device.vector_width)
                       : share_of(plan.tiles, most, kGpuVector);
  } else {
    plan.band = share_of(plan.tiles, std::max(room / (in + plan.chunk), kLeastBand), on_cpu ? kCpuRows : kGpuVector);
  }
  plan.cost = cost_of(costs_of(device), pass, plan, in, out);
  return plan;
}

}  // namespace

bool fits(const Window& window) {
  const auto plain = [](const WindowAxis& each) {
    return each.taps == kTaps && each.stride == 1 && each.dilation == 1;
  };
  return window.size() == 2 && std::ranges::all_of(window, plain);
}

int64_t band_bytes(const Capabilities& device) {
  return std::min(device.cpu_style() ? device.tuning.winograd_kib << 10 : kGpuBandBytes, device.buffer / 4);
}

Plan plan_for(const Capabilities& device, Pass pass, const Dims& x, const Dims& y, std::optional<Tile> tile) {
  const auto [from, to] = ends_of(pass, x, y);
  if (tile) return plan_with(device, pass, from, to, *tile);
  const Plan small = plan_with(device, pass, from, to, Tile::kSmall);
  if (pass == Pass::kForward) return small;
  const Plan large = plan_with(device, pass, from, to, Tile::kLarge);
  return large.cost < small.cost ? large : small;
}

bool applies(Pass pass, const Convolution& form, const View& x, const View& filter, const View& y) {
  const bool alike = x.dtype == filter.dtype && x.dtype == y.dtype && math_type(x.dtype) == DType::kFloat32;
  const bool apart = (pass == Pass::kFilterGrad || !overlap(x, y)) && (pass == Pass::kForward || !overlap(x, filter)) &&
                     (pass == Pass::kTransposed || !overlap(y, filter));
  return form.groups == 1 && fits(form.window) && alike && !is_complex(x.dtype) && apart;
}

double relative_cost(const Capabilities& device, Pass pass, const View& x, const View& y) {
  if (std::min(x.shape[1], y.shape[1]) < kLeastChannels) return INFINITY;
  const auto [from, to] = ends_of(pass, x.shape, y.shape);
  return (kMargin * plan_for(device, pass, x.shape, y.shape).cost + kLeastGain) /
         direct_cost(costs_of(device), from, to);
}

double packed_relative_cost(const Capabilities& device, const Dims& x, const Dims& y) {
  const Costs costs = costs_of(device);
  const Tiling tiling = tiling_of(Tile::kLarge, y);
  const int64_t tiles = y[0] * tiling.down * tiling.across, in = x[1], out = y[1];
  const double at_a_point = costs.product * count(round_up(tiles, costs.rows), in, round_up(out, costs.columns)) +
                            costs.point * count(tiles, in + out) + costs.tap * count(in, out);
  return (static_cast<double>(points_of(Tile::kLarge)) * at_a_point + 3 * costs.launch) / direct_cost(costs, x, y);
}

}  // namespace paddle_opencl::compute::winograd
