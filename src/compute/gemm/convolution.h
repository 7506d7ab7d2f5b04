#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Relates x [batch, in, ...], a filter [out, in / groups, ...] and y [batch, out, ...], with one to three spatial axes.
struct Convolution {
  Window window;
  int64_t groups = 1;
};

// Each tap of each position of y, as a view [batch, channels, positions..., taps...]. Only if some fall outside x is it
// copied, with a border of zeros.
Temporary patches(const Target& target, const View& x, const View& y, const Window& window);

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y);
// The gradient for x, which is also the transposed convolution of y.
void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x);
void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter);

}  // namespace paddle_opencl::compute
