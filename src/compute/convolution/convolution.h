#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Relates x [batch, in, ...], a filter [out, in / groups, ...] and y [batch, out, ...], with one to three spatial axes.
struct Convolution {
  Window window;
  int64_t groups = 1;
};

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y);
// The gradient for x, which is also the transposed convolution of y.
void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x);
void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter);

// Both of those, which share what they can.
void convolve_grad(const Target& target, const Convolution& form, const View& x, const View& filter, const View& dy,
                   const Output& dx, const Output& dfilter);

}  // namespace paddle_opencl::compute
