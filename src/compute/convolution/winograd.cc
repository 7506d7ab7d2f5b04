#include "compute/convolution/winograd.h"

#include "compute/core/program.h"
#include "compute/convolution/winograd.cl.h"

namespace paddle_opencl::compute {
namespace {

// As in winograd.cl.
constexpr double kNear = 0.625;
constexpr double kFar = 1.5;
constexpr int64_t kOutputs = 4;
constexpr int64_t kSide = 6;
constexpr int64_t kPoints = kSide * kSide;
struct Tiles {
  int64_t image, height, width, channels, top, left, down, across, first, planes, plane, pitch, piece, pieces;
};

constexpr int64_t kLeastChannels = 16;  // a whole vector on any device
constexpr int64_t kGpuBandBytes = 32 << 20;

// Each value of the filter's polynomial, over the product of that point's distances to the others.
std::array<double, kSide> at_points(double a, double b, double c) {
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

// A plane for each point, an odd number of cache lines apart so that the planes do not evict each other.
Temporary planes(const Target& target, int64_t tiles, int64_t pitch) {
  Temporary result = target.temporary(DType::kFloat32, {kPoints, (ceil_div(tiles * pitch, 16) | 1) * 16});
  result.shape = {kPoints, tiles, pitch};
  result.strides = {result.strides[0], pitch, 1};
  return result;
}

void transform(const Target& target, bool inwards, Tiles tiles, const View& image, const View& planes,
               const Epilogue& epilogue) {
  const Dialect dialect =
      dialect_for(target.capabilities(), DType::kFloat32, std::max(reach_of(image), reach_of(planes)));
  tiles.image = image.element_offset();
  tiles.height = image.shape[1];
  tiles.width = image.shape[2];
  tiles.channels = image.shape[3];
  tiles.planes = planes.element_offset();
  tiles.plane = planes.strides[0];
  tiles.pitch = planes.strides[1];
  tiles.piece = dialect.cpu_shaped() ? tiles.channels : dialect.width;
  tiles.pieces = ceil_div(tiles.channels, tiles.piece);
  Arguments arguments;
  arguments.add(image.buffer).add(planes.buffer).add(tiles);
  epilogue.add_arguments(arguments, dialect.math);
  run_tasks(target,
            {.kernel = "winograd",
             .texts = {&source::winograd},
             .dialect = dialect,
             .input = DType::kFloat32,
             .output = DType::kFloat32,
             .epilogue = epilogue.variant(image),
             .macros = {{"INWARDS", inwards}}},
            arguments, planes.shape[1] * tiles.pieces, 4 * planes.size());
}

}  // namespace

bool suits_winograd(const Window& window, const Dims& filter) {
  const auto plain = [](const Slide& each) { return each.taps == 3 && each.stride == 1 && each.dilation == 1; };
  return window.size() == 2 && std::ranges::all_of(window, plain) && std::min(filter[0], filter[1]) >= kLeastChannels;
}

HostTensor winograd_panels(const Capabilities& device, const HostTensor& filter) {
  const int64_t pairs = filter.shape[0] * filter.shape[1];
  HostTensor transformed{.shape = {kPoints, filter.shape[0], filter.shape[1]},
                         .values = std::vector<float>(kPoints * pairs)};
  constexpr int64_t kAtOnce = 64;  // planes lie a power of two apart, so each gets whole cache lines at a time
  std::array<std::array<float, kAtOnce>, kPoints> points{};
  for (int64_t first = 0; first < pairs; first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, pairs - first);
    for (int64_t i = 0; i < count; ++i) {
      const float* g = &filter.values[(first + i) * 9];
      const std::array rows{at_points(g[0], g[1], g[2]), at_points(g[3], g[4], g[5]), at_points(g[6], g[7], g[8])};
      for (int64_t x = 0; x < kSide; ++x) {
        const auto column = at_points(rows[0][x], rows[1][x], rows[2][x]);
        for (int64_t y = 0; y < kSide; ++y) points[y * kSide + x][i] = static_cast<float>(column[y]);
      }
    }
    for (int64_t point = 0; point < kPoints; ++point) {
      std::copy_n(points[point].begin(), count, &transformed.values[point * pairs + first]);
    }
  }
  return in_panels(device, transformed);
}

void convolve_winograd(const Target& target, const Window& window, const View& x, const View& panels, const View& y,
                       const Epilogue& epilogue) {
  require(suits_winograd(window, {y.shape[3], x.shape[3]}) && panels.shape[0] == kPoints && x.dtype == DType::kFloat32,
          "the packed weights {} do not fit", panels.shape);
  const Capabilities& device = target.capabilities();
  Tiles tiles{.top = window[0].origin,
              .left = window[1].origin,
              .down = ceil_div(y.shape[1], kOutputs),
              .across = ceil_div(y.shape[2], kOutputs)};
  const int64_t total = y.shape[0] * tiles.down * tiles.across;
  const int64_t outputs = panels.shape[1] * panels.shape[3];
  // Tiles go through in bands that stay in the cache, but each band reads all of the weights again.
  const int64_t budget =
      device.cpu_shaped() ? std::max(device.tuning.winograd_kib << 10, panels.size() * 4) : kGpuBandBytes;
  const int64_t band = ceil_div(total, ceil_div(total * kPoints * (x.shape[3] + outputs) * 4, budget));
  const Temporary inputs = planes(target, band, x.shape[3]);
  const Temporary products = planes(target, band, outputs);
  for (; tiles.first < total; tiles.first += band) {
    const int64_t count = std::min(band, total - tiles.first);
    transform(target, true, tiles, x, inputs.sliced(1, 0, count), {});
    multiply_packed(target, inputs.sliced(1, 0, count), panels, products.sliced(1, 0, count));
    transform(target, false, tiles, y, products.sliced(1, 0, count), epilogue);
  }
}

}  // namespace paddle_opencl::compute
