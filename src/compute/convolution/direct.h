#pragma once

#include "compute/convolution/convolution.h"

// Convolution and its gradients as matrix products of the filter and the image's patches. No operand is empty.
namespace paddle_opencl::compute::direct {

void convolve(const Target& target, const Convolution& form, const View& x, const View& filter, const View& y);
void convolve_transposed(const Target& target, const Convolution& form, const View& y, const View& filter,
                         const View& x);
void convolve_filter_grad(const Target& target, const Convolution& form, const View& x, const View& dy,
                          const View& dfilter);

// Matrix units wait for elements that are fetched one by one. A window takes each many times, so a copy of the image
// with its channels last, which is read in vectors, soon pays.
Temporary laid_out_for_units(const Target& target, const Convolution& form, const View& image, const View& filter);

}  // namespace paddle_opencl::compute::direct
