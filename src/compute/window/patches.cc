#include "compute/window/patches.h"

#include "compute/copy/copy.h"

namespace paddle_opencl::compute {
namespace {

// Elements above which zeroing only the borders repays its launches.
constexpr int64_t kWorthSparing = 1 << 18;

}  // namespace

Temporary patches(const Target& target, const View& x, const View& y, const Window& window) {
  Dims padded = x.shape;
  Dims before;
  for (int i = 0; i < window.size(); ++i) {
    const auto& [taps, stride, dilation, origin] = window[i];
    const auto [low, high] = std::minmax({origin, origin + (taps - 1) * dilation});
    before.push_back(std::max<int64_t>(-low, 0));
    padded[2 + i] = before[i] + std::max(high + (y.shape[2 + i] - 1) * stride + 1, x.shape[2 + i]);
  }
  Temporary result{x, nullptr};
  if (padded != x.shape) {
    result = target.temporary_like(x, x.dtype, padded);
    const bool by_borders = target.capabilities().cpu_style() && result.size() > kWorthSparing;
    if (!by_borders) zero(target, result);
    View inside = result;
    for (int i = 0; i < window.size(); ++i) {
      const int64_t after = before[i] + x.shape[2 + i];
      if (by_borders) {
        // A border of one would need a program for strided stores, and the copy overwrites what is zeroed too much.
        const auto widened = [](int64_t border) { return border == 1 ? 2 : border; };
        const int64_t last = widened(padded[2 + i] - after);
        zero(target, inside.sliced(2 + i, 0, widened(before[i])));
        zero(target, inside.sliced(2 + i, padded[2 + i] - last, last));
      }
      inside = inside.sliced(2 + i, before[i], x.shape[2 + i]);
    }
    copy(target, x, inside);
  }
  View& view = result;
  for (int i = 0; i < window.size(); ++i) {
    const int64_t step = view.strides[2 + i];
    view = view.sliced(2 + i, before[i] + window[i].origin, y.shape[2 + i], window[i].stride);
    view.shape.push_back(window[i].taps);
    view.strides.push_back(window[i].dilation * step);
  }
  return result;
}

}  // namespace paddle_opencl::compute
