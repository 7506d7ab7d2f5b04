#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// What surrounds the products of a decoder.
struct Projection {
  View x;        // dense [rows, depth]
  Output gains;  // of an RMS norm that comes first
  double epsilon = 0;
  bool gated = false;  // whether the columns are gates and then values, of which y gets the SwiGLU
  bool adds = false;   // to what y holds
};

// Constant weights of 32, 16, 8 or 4 bits, in the order in which a CPU's dot products read them. Those of 16 are
// bfloat16. Fewer are levels with a bfloat16 scale for each block, and the rows that meet them are rounded to 8 bits.
struct Panels {
  View words;  // dense int32 [panels, blocks, vectors, lanes]. A block's last vector has the scales, if any.

  int bits() const { return static_cast<int>(words.shape[2] / 2); }
  int64_t columns() const;
};

// The shape of the words for weights [columns, depth], or nothing if this device or shape does not suit them.
std::optional<Dims> panels_shape(const Capabilities& device, const Dims& weights, int bits);
// `gated` is as in the Projection that will use them.
void pack_panels(const Target& target, const View& weights, bool gated, const Panels& to);

// y is dense float32.
void project_by_panels(const Target& target, const Projection& form, const Panels& weights, const Output& bias,
                       const View& y);

}  // namespace paddle_opencl::compute
