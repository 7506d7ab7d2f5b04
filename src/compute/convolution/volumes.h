#pragma once

#include "compute/convolution/convolution.h"
#include "compute/convolution/winograd.h"

// A convolution of volumes as one of images, which Winograd can take. With the depth outermost in memory, the channels
// of neighbouring slices are one longer axis of channels. The volumes of a batch follow each other, with their padding.
namespace paddle_opencl::compute::volumes {

// Whether Winograd repays the copies.
bool pays(const Target& target, winograd::Pass pass, const Convolution& form, const View& x, const View& filter,
          const View& y);

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y);
void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x);
void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter);

}  // namespace paddle_opencl::compute::volumes
