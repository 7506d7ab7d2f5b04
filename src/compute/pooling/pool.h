#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Gives each output the maximum or mean of a box of inputs in its channel, for one to three spatial axes.
struct Pooling {
  // How the boxes are placed.
  enum class Boxes : uint8_t {
    kSliding,   // by `window`, without dilation
    kAdaptive,  // so that they cover the image evenly
    kFloor,     // one input, at floor(output * ratio): nearest-neighbour resizing
    kRound,     // the same, at round(output * ratio)
  };
  enum class Combine : uint8_t { kMax, kMean, kMeanWithPadding };

  Boxes boxes = Boxes::kSliding;
  Combine combine = Combine::kMean;
  Window window;
  std::array<float, 3> ratios{};
};

void pool(const Target& target, const Pooling& form, const View& x, const View& y);
// Where in its channel each maximum of `y` first stands, as int32.
void pool_positions(const Target& target, const Pooling& form, const View& x, const View& y, const View& positions);
// A maximum's gradient goes to the first input that attains it. Only that needs x and y.
void pool_grad(const Target& target, const Pooling& form, const View& x, const View& y, const View& dy, const View& dx);

}  // namespace paddle_opencl::compute
