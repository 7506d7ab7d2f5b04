#include "compute/depthwise/depthwise.h"

#include "compute/copy/copy.h"
#include "compute/depthwise/depthwise_cpu.h"
#include "compute/depthwise/depthwise_gpu.h"
#include "compute/depthwise/planes.h"
#include "compute/window/phases.h"

namespace paddle_opencl::compute::depthwise {

bool applies(const Capabilities& device, const Window& window, int64_t groups, const View& image, const View& filter) {
  constexpr int64_t kMostMembers = 8;
  const int64_t members = filter.shape[1];
  const bool is_narrow =
      !device.cpu_style() && groups > 1 && members <= kMostMembers && window.size() == 2 && !has_channels_last(image);
  return filter.shape[0] == groups * members && (members == 1 || is_narrow) &&
         (device.cpu_style() ? is_small(window) : window.size() == 2);
}

void convolve(const Target& target, const Window& window, const View& x, const View& filter, const View& y) {
  if (target.capabilities().cpu_style()) {
    depthwise_cpu(target, window, x, filter.at(1, 0), y);
  } else if (planes::applies(target.capabilities(), window, x, filter, y)) {
    planes::convolve(target, window, x, filter, y);
  } else {
    depthwise_gpu(target, window, x, filter, y);
  }
}

void convolve_transposed(const Target& target, const Window& window, const View& y, const View& filter, const View& x) {
  if (target.capabilities().cpu_style()) {
    each_phase(window, filter.at(1, 0), x, [&](const Window& backwards, const View& taps, const View& phase) {
      if (taps.empty()) {
        zero(target, phase);
      } else {
        depthwise_cpu(target, backwards, y, taps, phase);
      }
    });
    return;
  }
  // The flipped filter slides one step at a time over y, whose elements lie a stride apart.
  Window flipped;
  for (const auto& [taps, stride, dilation, origin] : window) {
    flipped.push_back({.taps = taps, .dilation = dilation, .origin = -origin - (taps - 1) * dilation});
  }
  Temporary swapped{filter, nullptr};
  if (const int64_t members = filter.shape[1]; members > 1) {
    swapped = target.temporary(filter.dtype, filter.shape);
    copy(target, filter.split(0, filter.shape[0] / members).swapped(1, 2), swapped.split(0, filter.shape[0] / members));
  }
  const Spread spread{window[0].stride, window[1].stride};
  if (spread == Spread{1, 1}) {
    convolve(target, flipped, y, swapped.flipped(2).flipped(3), x);
  } else {
    depthwise_gpu(target, flipped, y, swapped.flipped(2).flipped(3), x, {}, spread);
  }
}

void convolve_filter_grad(const Target& target, const Window& window, const View& x, const View& dy,
                          const View& dfilter) {
  if (target.capabilities().cpu_style()) {
    depthwise_cpu_filter_grad(target, window, x, dy, dfilter.at(1, 0));
  } else if (planes::applies(target.capabilities(), window, x, dfilter, dy)) {
    planes::convolve_filter_grad(target, window, x, dy, dfilter);
  } else {
    depthwise_gpu_filter_grad(target, window, x, dy, dfilter);
  }
}

void max_pool(const Target& target, const Window& window, const View& x, const View& y) {
  if (target.capabilities().cpu_style()) {
    depthwise_cpu(target, window, x, std::nullopt, y);
  } else {
    depthwise_gpu(target, window, x, std::nullopt, y);
  }
}

}  // namespace paddle_opencl::compute::depthwise
