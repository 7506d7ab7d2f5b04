#include "compute/convolution/direct.h"

#include "compute/convolution/phases.h"
#include "compute/copy/copy.h"
#include "compute/gemm/contract.h"
#include "compute/window/patches.h"

// Every operand is viewed as [batch, group, out, in, positions..., taps...], with size 1 on the axes that it lacks.

namespace paddle_opencl::compute::direct {
namespace {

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

void correlate(const Target& target, const Window& window, const View& x, const View& grouped, const View& y) {
  const int64_t groups = grouped.shape[0];
  contract(target, weights(grouped), inputs(patches(target, x, y, window), groups), outputs(y, groups));
}

}  // namespace

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y) {
  correlate(target, form.window, x, filter.split(0, form.groups), y);
}

void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x) {
  each_phase(form.window, filter.split(0, form.groups).swapped(1, 2), x,
             [&](const Window& window, const View& taps, const View& phase) {
               taps.empty() ? zero(target, phase) : correlate(target, window, y, taps, phase);
             });
}

void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter) {
  contract(target, outputs(dy, form.groups), inputs(patches(target, x, dy, form.window), form.groups),
           weights(dfilter.split(0, form.groups)));
}

}  // namespace paddle_opencl::compute::direct
