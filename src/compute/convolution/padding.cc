#include "compute/convolution/padding.h"

#include <bit>

namespace paddle_opencl::compute {
namespace {

View windowed(View image, const View& y, const Window& window) {
  for (int i = 0; i < window.size(); ++i) {
    const int64_t step = image.strides[2 + i];
    image.offset += window[i].origin * step * size_of(image.dtype);
    image.shape[2 + i] = y.shape[2 + i];
    image.strides[2 + i] = window[i].stride * step;
    image.shape.push_back(window[i].taps);
    image.strides.push_back(window[i].dilation * step);
  }
  return image;
}

}  // namespace

gemm::Padding padding_of(const View& image, const FixedVector<Bounds, 3>& bounds) {
  gemm::Padding padding{
      .places = {.dtype = DType::kInt8, .shape = image.shape, .strides = Dims::filled(image.rank(), 0)}};
  int shift = 0;
  for (int i = 0; i < bounds.size(); ++i) {
    const int64_t size = image.shape[2 + i];
    const auto [lowest, highest] = bounds[i];
    if (lowest >= 0 && highest < size) continue;
    const auto top = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max({size, -lowest, highest - size + 1})));
    const auto bits = static_cast<int>(std::bit_width<uint64_t>(top));
    require(shift + bits < 63, "the padding of the image {} is too large", image.shape);
    padding.top_bits += top << shift;
    padding.lift += (top - size) << shift;
    padding.places.strides[2 + i] = int64_t{1} << shift;
    shift += bits;
  }
  return padding;
}

MaskedPatches::MaskedPatches(const View& x, const View& y, const Window& window) : view(windowed(x, y, window)) {
  FixedVector<Bounds, 3> bounds;
  for (int i = 0; i < window.size(); ++i) {
    const auto& [taps, stride, dilation, origin] = window[i];
    const auto [low, high] = std::minmax({origin, origin + (taps - 1) * dilation});
    bounds.push_back({.lowest = low, .highest = high + (y.shape[2 + i] - 1) * stride});
  }
  padding = padding_of(x, bounds);
  padding.places = windowed(padding.places, y, window);
}

}  // namespace paddle_opencl::compute
