#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// A matrix of weights [depth, columns], as small whole numbers times scales.
struct Quantized {
  // Dense int8, and transposed: [columns, depth]. With 4 bits it is [columns / 2, depth], and a byte has an even column
  // in its low half and the next in its high half, each in two's complement.
  View values;
  View scales;  // dense [groups, columns]
  int bits = 8;
  int64_t group = 0;  // how much of the depth shares a scale: a multiple of 16, or all of it

  int64_t columns() const { return values.shape[0] * 8 / bits; }
  int64_t depth() const { return values.shape[1]; }
};

// One for each row along `axis`. It takes the largest size to 127, or with 4 bits the extreme to about -8.
void choose_scales(const Target& target, const View& weights, int axis, int bits, const View& scales);
void quantize(const Target& target, const View& weights, const Quantized& to);
void dequantize(const Target& target, const Quantized& from, const View& weights);

}  // namespace paddle_opencl::compute
