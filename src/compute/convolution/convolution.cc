#include "compute/convolution/convolution.h"

#include "compute/convolution/direct.h"
#include "compute/convolution/phases.h"
#include "compute/copy/copy.h"
#include "compute/window/slide.h"

namespace paddle_opencl::compute {
namespace {

bool depthwise(const Convolution& form, const View& filter) {
  return filter.shape[0] == form.groups && filter.shape[1] == 1 && can_slide(form.window);
}

void check_shapes(const Convolution& form, const View& x, const View& filter, const View& y) {
  require(form.groups > 0 && filter.shape[0] % form.groups == 0, "groups={} does not divide the filter {}", form.groups,
          filter.shape);
  require(filter.shape[1] * form.groups == x.shape[1], "filter has {} input channels, but x {} with groups={} needs {}",
          filter.shape[1], x.shape, form.groups, x.shape[1] / form.groups);
  require(filter.shape[0] == y.shape[1], "filter {} does not fit {} channels", filter.shape, y.shape[1]);
}

}  // namespace

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y) {
  if (x.empty() || filter.empty()) {
    zero(target, y);
    return;
  }
  check_shapes(form, x, filter, y);
  if (y.empty()) return;
  if (depthwise(form, filter)) {
    slide_filter(target, form.window, x, filter.at(1, 0), y);
  } else {
    direct::convolve(target, form, x, filter, y);
  }
}

void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x) {
  if (y.empty() || filter.empty() || x.empty()) {
    zero(target, x);
    return;
  }
  check_shapes(form, x, filter, y);
  if (depthwise(form, filter)) {
    each_phase(form.window, filter.at(1, 0), x, [&](const Window& window, const View& taps, const View& phase) {
      taps.empty() ? zero(target, phase) : slide_filter(target, window, y, taps, phase);
    });
  } else {
    direct::convolve_transposed(target, form, y, filter, x);
  }
}

void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter) {
  if (x.empty() || dy.empty() || dfilter.empty()) {
    zero(target, dfilter);
    return;
  }
  check_shapes(form, x, dfilter, dy);
  if (depthwise(form, dfilter)) {
    slide_filter_grad(target, form.window, x, dy, dfilter.at(1, 0));
  } else {
    direct::convolve_filter_grad(target, form, x, dy, dfilter);
  }
}

}  // namespace paddle_opencl::compute
