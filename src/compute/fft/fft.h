#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// A discrete Fourier transform along one axis, in O(n log n) for any length. Its tensors are dense, of one precision,
// and apart.
struct Fft {
  int axis;
  bool forward;  // whether the exponent's sign is negative
  double scale = 1;
};

void fft(const Target& target, const Fft& form, const View& x, const View& y);
// y gets the first n / 2 + 1 frequencies of n reals. The others are their conjugates.
void fft_from_real(const Target& target, const Fft& form, const View& x, const View& y);
// From such frequencies to reals. What no real signal has is ignored: imaginary parts at 0 and n / 2.
void fft_to_real(const Target& target, const Fft& form, const View& x, const View& y);

}  // namespace paddle_opencl::compute
