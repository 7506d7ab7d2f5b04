#pragma once

#include "compute/core/config.h"
#include "compute/core/target.h"

namespace paddle_opencl::compute {

// How int8 levels or bfloat16 numbers lie in the words of a dot product.
struct DotForm {
  Dots dots = Dots::kNone;
  int terms = 4;
  bool lifted = false;  // whether the first operand's have 128 added, to make them unsigned
  bool bfloat16 = false;

  // The one with this many terms. It has no instructions if they fail their check.
  static DotForm of(const Target& target, int64_t terms);
  static DotForm of_bfloat16(const Target& target);
  // For a CPU's packed weights, which have one term to a word if they are floats of 32 bits or more.
  static DotForm for_weights(const Target& target, DType dtype);
  // dots.cl, to follow the prelude.
  std::string source() const;
  friend auto operator<=>(const DotForm&, const DotForm&) = default;
};

// The terms to a word for these levels of the second operand. Without VNNI, x86 sums two products of bytes in 16 bits,
// so it takes bytes only if no two neighbours can overflow that.
int dot_terms(const Capabilities& device, std::span<const float> levels);
inline bool lifts(const Capabilities& device, int64_t terms) { return device.cpu_style() && terms == 4; }

// For a convolution or a product, with its epilogue.
KernelConfig config_for_layer(const Target& target, DType result);

// The same memory as uint32. The last axis is dense.
View as_words(const View& terms);

}  // namespace paddle_opencl::compute
