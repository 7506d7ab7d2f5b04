#pragma once

#include "compute/core/host_tensor.h"
#include "compute/epilogue/epilogue.h"
#include "compute/window/window.h"

// Two-dimensional convolution of int8 levels with a constant filter of them, in one group. The sums are exact in 32
// bits, and reach the epilogue as floats.
namespace paddle_opencl::compute::int8 {

// A filter is [out, in, height, width].
bool applies(const Capabilities& device, const Dims& filter);

struct Packed {
  HostTensor words;
  DType dtype;  // in which to store them
  int lift;     // what the kernel adds to each level of x
};
Packed pack_filter(const Capabilities& device, const HostTensor& filter);

// On a CPU, Winograd's large tile gives the same sums from a quarter of the products, which are of 16 bits.
bool suits_winograd(const Capabilities& device, const Window& window, const HostTensor& filter);
Packed pack_for_winograd(const Capabilities& device, const HostTensor& filter);

// x and y are dense [batch, height, width, channels], and not empty. `zero` is the level of the padding.
void convolve(const Target& target, const Window& window, const View& x, int zero, const View& packed, const View& y,
              const Epilogue& epilogue);
// y [rows..., out] = x [rows..., in] times a filter with one tap. The epilogue fuses.
void multiply(const Target& target, const View& x, const View& packed, const View& y, Epilogue epilogue);

}  // namespace paddle_opencl::compute::int8
