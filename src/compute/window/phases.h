#pragma once

#include <numeric>

#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Inputs that lie a stride apart meet the same taps. So each such phase of x's gradient is a plain correlation of y
// with those taps, and no product is wasted on the gaps between outputs.
//
// Calls `correlate(window, filter, x)` for each phase. The filter's last axes are its taps, of which a phase may have
// none.
template <class Correlate>
void each_phase(const Window& window, const View& filter, const View& x, const Correlate& correlate,
                const Window& chosen = {}) {
  const int i = chosen.size();
  if (i == window.size()) {
    correlate(chosen, filter, x);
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
    each_phase(window, filter.sliced(filter.rank() - window.size() + i, first, count, stride / common),
               x.sliced(2 + i, phase, ceil_div(x.shape[2 + i] - phase, stride), stride), correlate, longer);
  }
}

}  // namespace paddle_opencl::compute
