#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

inline constexpr int64_t kScaleBlock = 128;

// A matrix of float8 values, each block of which has a scale to be multiplied by.
struct ScaledBlocks {
  View values;
  View scales;             // float32, with at least one for each block
  int64_t block_rows = 1;  // of kScaleBlock columns
};

struct ScaleRule {
  bool power_of_two = false;
  double least = 0;  // a block's largest size counts as no smaller
};

// Each scale takes its block's largest size to float8_e4m3fn's, or as near as a power of two can. Zeros have a scale
// of 1.
void quantize_blocks(const Target& target, const View& x, const ScaledBlocks& to, const ScaleRule& rule);
void dequantize_blocks(const Target& target, const ScaledBlocks& from, const View& x);

// Powers of two can be stored as their exponents, a byte each. `words` is int32, with a quarter of the columns.
void pack_scales(const Target& target, const View& scales, const View& words);
Temporary unpack_scales(const Target& target, const View& words);

}  // namespace paddle_opencl::compute
