#include "compute/convolution/int8.h"

#include <numeric>

#include "compute/convolution/gathered.h"
#include "compute/convolution/padding.h"
#include "compute/convolution/winograd.h"
#include "compute/gemm/multiply.h"
#include "compute/gemm/packed.h"

// A packed filter is [panels, words, width, terms], where a GPU's width is 1. Its terms run through the channels of
// each tap in turn.

namespace paddle_opencl::compute::int8 {
namespace {

// No sum of so many overflows.
constexpr int64_t kMostTerms = 2 * kMostGatheredWords;

// Wide vectors come with registers to spare, and take the tiles of floats.
int64_t width_for(const Capabilities& device, int64_t columns) {
  if (device.vector_width == 16) return panel_width(device, columns);
  const int64_t needed = ceil_div(columns, device.vector_width);
  return (needed == 3 ? 3 : std::min<int64_t>(needed, 2)) * device.vector_width;
}

// A CPU takes two words at a time.
int64_t words_for(const Capabilities& device, int64_t depth, int64_t terms) {
  return round_up(ceil_div(depth, terms), device.cpu_style() ? 2 : 1);
}

void convolve_on_gpu(const Target& target, const Window& window, const View& x, int zero, const View& packed,
                     const View& y, const Epilogue& epilogue) {
  // All as [batch, height, width, tap down, tap across, words, out].
  MaskedPatches patches(as_words(x).moved(3, 1), y.moved(3, 1), window);
  patches.reshape([](const View& boxes) { return boxes.moved(1, 5).unsqueezed(6); });
  const View weights =
      as_words(packed).reshaped({y.shape[3], 1, 1, 1, window[0].taps, window[1].taps, x.shape[3] / 4}).moved(0, 6);
  const gemm::Words words{.form = DotForm::of(target, 4), .padding = static_cast<uint8_t>(zero) * 0x01010101U};
  gemm::multiply(target, patches.view, weights, y.unsqueezed(3).unsqueezed(3).unsqueezed(3),
                 {.padding = patches.padded() ? &patches.padding : nullptr,
                  .padded = gemm::kA,
                  .epilogue = &epilogue,
                  .finished = &y,
                  .words = &words});
}

Dims packed_shape(const Capabilities& device, int64_t columns, int64_t depth, int64_t terms) {
  const int64_t width = device.cpu_style() ? width_for(device, columns) : 1;
  return {ceil_div(columns, width), words_for(device, depth, terms), width, terms};
}

// 24 times Lavin and Gray's G, but only 6 times its last row, so that the points of both axes fit 16 bits.
std::array<double, 6> whole_points(double a, double b, double c) {
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
}

}  // namespace

bool applies(const Capabilities& device, const Dims& filter) {
  return filter[1] * filter[2] * filter[3] <= kMostTerms && (device.cpu_style() || filter[1] % 4 == 0);
}

Packed pack_filter(const Capabilities& device, const HostTensor& filter) {
  const HostTensor rows = permuted(filter, {0, 2, 3, 1});
  const int64_t columns = filter.shape[0], depth = std::ssize(rows.values) / columns;
  int64_t terms = 4;
  for (int64_t column = 0; column < columns; ++column)
    terms = std::min<int64_t>(terms, dot_terms(device, std::span(rows.values).subspan(column * depth, depth)));
  HostTensor packed{.shape = packed_shape(device, columns, depth, terms)};
  packed.values.resize(product(packed.shape));
  const int64_t words = packed.shape[1], width = packed.shape[2];
  for (int64_t column = 0; column < columns; ++column) {
    float* to = &packed.values[(column / width * words * width + column % width) * terms];
    for (int64_t k = 0; k < depth; ++k) to[k / terms * width * terms + k % terms] = rows.values[column * depth + k];
  }
  return {.words = std::move(packed),
          .dtype = terms == 2 ? DType::kInt16 : DType::kInt8,
          .lift = lifts(device, terms) ? 128 : 0};
}

bool suits_winograd(const Capabilities& device, const Window& window, const HostTensor& filter) {
  // The points take eight times the memory, and beyond this they do not stay in a core's cache.
  constexpr int64_t kMostPairs = 128 * 128;
  constexpr double kLargestSum = 1 << 25;  // see SUM_OF in winograd.cl
  const Dims& shape = filter.shape;
  if (!device.has_vnni() || !winograd::fits_pairs(window, shape) || shape[0] * shape[1] > kMostPairs) return false;
  const int64_t depth = std::ssize(filter.values) / shape[0];
  for (auto first = filter.values.begin(); first != filter.values.end(); first += depth) {
    const double size =
        std::transform_reduce(first, first + depth, 0.0, std::plus(), [](float each) { return std::abs(each); });
    if (128 * size >= kLargestSum) return false;
  }
  return true;
}

Packed pack_for_winograd(const Capabilities& device, const HostTensor& filter) {
  return {.words = in_pairs(winograd::panels_of(device, winograd::Tile::kLarge, whole_points, filter)),
          .dtype = DType::kInt16,
          .lift = 0};
}

void convolve(const Target& target, const Window& window, const View& x, int zero, const View& packed, const View& y,
              const Epilogue& epilogue) {
  if (packed.rank() == 5) return convolve_winograd(target, window, x, packed, y, epilogue, zero);
  const Capabilities& device = target.capabilities();
  const int64_t depth = window[0].taps * window[1].taps * x.shape[3];
  require(packed.shape == packed_shape(device, y.shape[3], depth, 4 / size_of(packed.dtype)) && depth <= kMostTerms,
          "x {} does not fit the packed weights {}; were they saved on another device?", x.shape, packed.shape);
  (device.cpu_style() ? convolve_gathered : convolve_on_gpu)(target, window, x, zero, packed, y, epilogue);
}

void multiply(const Target& target, const View& x, const View& packed, const View& y, Epilogue epilogue) {
  if (y.empty()) return;
  const auto as_image = [](const View& view) { return view.with_rank(std::max(view.rank(), 1)).matrix().with_rank(4); };
  for (Operand& operand : epilogue.operands) {
    if (operand.is_tensor()) operand = as_image(operand.view);
  }
  convolve(target, {WindowAxis{}, WindowAxis{}}, as_image(x), 0, packed, as_image(y), epilogue);
}

}  // namespace paddle_opencl::compute::int8
