#include "compute/gemm/convolution.h"

#include <numeric>

#include "compute/copy/copy.h"
#include "compute/gemm/contract.h"
#include "compute/window/slide.h"

// Every operand is viewed as [batch, group, out, in, positions..., taps...], with size 1 on the axes that it lacks.

namespace paddle_opencl::compute {
namespace {

// Elements above which zeroing only the borders repays its launches.
constexpr int64_t kWorthSparing = 1 << 18;

View inputs(const View& patches, int64_t groups) { return patches.split(1, groups).unsqueezed(2); }

View outputs(const View& y, int64_t groups) {
  View view = y.split(1, groups).unsqueezed(3);
  for (int i = 2; i < y.rank(); ++i) view = view.unsqueezed(view.rank());
  return view;
}

// Of a filter [group, out, in, taps...].
View weights(const View& grouped) {
  View view = grouped.unsqueezed(0);
  for (int i = 3; i < grouped.rank(); ++i) view = view.unsqueezed(4);
  return view;
}

bool depthwise(const View& grouped, const Window& window) {
  return grouped.shape[1] == 1 && grouped.shape[2] == 1 && can_slide(window);
}

// Drops the two axes of size 1.
View per_channel(View grouped) {
  for (const int axis : {2, 1}) {
    grouped.shape.erase(axis);
    grouped.strides.erase(axis);
  }
  return grouped;
}

void correlate(const Target& target, const View& x, const View& grouped, const Window& window, const View& y) {
  const int64_t groups = grouped.shape[0];
  if (x.empty() || grouped.empty() || y.empty()) {
    zero(target, y);
  } else if (depthwise(grouped, window)) {
    slide_filter(target, window, x, per_channel(grouped), y);
  } else {
    contract(target, weights(grouped), inputs(patches(target, x, y, window), groups), outputs(y, groups));
  }
}

void check_shapes(const Convolution& form, const View& x, const View& filter, const View& y) {
  require(form.groups > 0 && filter.shape[0] % form.groups == 0, "groups={} does not divide the filter {}", form.groups,
          filter.shape);
  require(filter.shape[1] * form.groups == x.shape[1], "filter has {} input channels, but x {} with groups={} needs {}",
          filter.shape[1], x.shape, form.groups, x.shape[1] / form.groups);
  require(filter.shape[0] == y.shape[1], "filter {} does not fit {} channels", filter.shape, y.shape[1]);
}

// Inputs that lie a stride apart meet the same taps. So each such phase of x is a plain correlation of y with those
// taps, and no product is wasted on the gaps between outputs.
void convolve_phases(const Target& target, const Window& window, const View& y, const View& grouped, const View& x,
                     const Window& chosen) {
  const int i = chosen.size();
  if (i == window.size()) {
    correlate(target, y, grouped, chosen, x);
    return;
  }
  const auto& [taps, stride, dilation, origin] = window[i];
  const int64_t common = std::gcd(stride, dilation);
  for (int64_t phase = 0; phase < std::min(stride, x.shape[2 + i]); ++phase) {
    int64_t first = 0;
    while (first < taps && (phase - origin - first * dilation) % stride != 0) ++first;
    const int64_t count = ceil_div(taps - first, stride / common);
    Window longer = chosen;
    longer.push_back(
        {.taps = count, .dilation = -dilation / common, .origin = (phase - origin - first * dilation) / stride});
    convolve_phases(target, window, y, grouped.sliced(3 + i, first, count, stride / common),
                    x.sliced(2 + i, phase, ceil_div(x.shape[2 + i] - phase, stride), stride), longer);
  }
}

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
    const bool by_borders = target.capabilities().cpu_shaped() && result.size() > kWorthSparing;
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

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y) {
  if (x.empty() || filter.empty()) {
    zero(target, y);
    return;
  }
  check_shapes(form, x, filter, y);
  correlate(target, x, filter.split(0, form.groups), form.window, y);
}

void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x) {
  if (y.empty() || filter.empty() || x.empty()) {
    zero(target, x);
    return;
  }
  check_shapes(form, x, filter, y);
  convolve_phases(target, form.window, y, filter.split(0, form.groups).swapped(1, 2), x, {});
}

void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter) {
  if (x.empty() || dy.empty() || dfilter.empty()) {
    zero(target, dfilter);
    return;
  }
  check_shapes(form, x, dfilter, dy);
  const View grouped = dfilter.split(0, form.groups);
  if (depthwise(grouped, form.window)) {
    slide_filter_grad(target, form.window, x, dy, per_channel(grouped));
  } else {
    contract(target, outputs(dy, form.groups), inputs(patches(target, x, dy, form.window), form.groups),
             weights(grouped));
  }
}

}  // namespace paddle_opencl::compute
