#include "compute/convolution/convolution.h"

#include "compute/autotune/choice.h"
#include "compute/convolution/direct.h"
#include "compute/convolution/volumes.h"
#include "compute/convolution/winograd.h"
#include "compute/copy/copy.h"
#include "compute/depthwise/depthwise.h"
#include "compute/units/units.h"

namespace paddle_opencl::compute {
namespace {

using winograd::Pass;
using Method = void (*)(const Target&, const Convolution&, const View&, const View&, const View&);

// Runs a pass by one of two methods, which take its `operands` with the result last.
void directly_or_by_winograd(const Target& target, Pass pass, const Convolution& form, const View& x,
                             const View& filter, const View& y, std::array<Method, 2> methods,
                             std::array<const View*, 3> operands) {
  const auto run = [&](int i) { methods.at(i)(target, form, *operands[0], *operands[1], *operands[2]); };
  // Winograd's products are in float32, which matrix units do not take.
  if (target.capabilities().tuning.winograd == 0 || !winograd::applies(pass, form, x, filter, y) ||
      usable_matrix_units(target, x.dtype) != MatrixUnits::kNone) {
    run(0);
    return;
  }
  const std::array options{
      Option{.candidate = "direct", .cost = 1},
      Option{.candidate = "winograd", .cost = winograd::relative_cost(target.capabilities(), pass, x, y)}};
  const Case work{.kind = "convolution",
                  .dtype = info(x.dtype).name,
                  .sizes = {static_cast<int64_t>(pass), x.shape[0], x.shape[1], y.shape[1], y.shape[2], y.shape[3],
                            x.strides[1] == 1 ? 1 : 0}};
  run_best(target, {.work = work, .options = options, .results = {operands[2]}, .run = std::cref(run)});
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
  if (depthwise::applies(target.capabilities(), form.window, form.groups, x, filter)) {
    depthwise::convolve(target, form.window, x, filter, y);
  } else if (volumes::pays(target, Pass::kForward, form, x, filter, y)) {
    volumes::convolve(target, form, x, filter, y);
  } else {
    directly_or_by_winograd(target, Pass::kForward, form, x, filter, y, {direct::convolve, winograd::convolve},
                            {&x, &filter, &y});
  }
}

void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x) {
  if (y.empty() || filter.empty() || x.empty()) {
    zero(target, x);
    return;
  }
  check_shapes(form, x, filter, y);
  if (depthwise::applies(target.capabilities(), form.window, form.groups, y, filter)) {
    depthwise::convolve_transposed(target, form.window, y, filter, x);
  } else if (volumes::pays(target, Pass::kTransposed, form, x, filter, y)) {
    volumes::convolve_transposed(target, form, y, filter, x);
  } else {
    directly_or_by_winograd(target, Pass::kTransposed, form, x, filter, y,
                            {direct::convolve_transposed, winograd::convolve_transposed}, {&y, &filter, &x});
  }
}

void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter) {
  if (x.empty() || dy.empty() || dfilter.empty()) {
    zero(target, dfilter);
    return;
  }
  check_shapes(form, x, dfilter, dy);
  if (depthwise::applies(target.capabilities(), form.window, form.groups, x, dfilter)) {
    depthwise::convolve_filter_grad(target, form.window, x, dy, dfilter);
  } else if (volumes::pays(target, Pass::kFilterGrad, form, x, dfilter, dy)) {
    volumes::convolve_filter_grad(target, form, x, dy, dfilter);
  } else {
    directly_or_by_winograd(target, Pass::kFilterGrad, form, x, dfilter, dy,
                            {direct::convolve_filter_grad, winograd::convolve_filter_grad}, {&x, &dy, &dfilter});
  }
}

void convolve_grad(const Target& target, const Convolution& form, const View& x, const View& filter, const View& dy,
                   const Output& dx, const Output& dfilter) {
  const bool shares = dx && dfilter && form.groups == 1 && !filter.empty() && !dy.empty();
  const Temporary gradient = shares ? direct::laid_out_for_units(target, form, dy, filter) : Temporary{dy, nullptr};
  if (dx) convolve_transposed(target, form, gradient, filter, *dx);
  if (dfilter) convolve_filter_grad(target, form, x, gradient, *dfilter);
}

}  // namespace paddle_opencl::compute
