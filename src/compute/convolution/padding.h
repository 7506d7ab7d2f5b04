#pragma once

#include "compute/gemm/problem.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// The coordinates that are read along one spatial axis of an image.
struct Bounds {
  int64_t lowest, highest;
};

// The fields that tell padding from the image [batch, channels, spatial...], and the places of its elements. There are
// none for an axis that is read only inside.
gemm::Padding padding_of(const View& image, const FixedVector<Bounds, 3>& bounds);

// As patches(), but never a copy: where the view leaves x, the product's loader takes zeros.
struct MaskedPatches {
  View view;
  gemm::Padding padding;

  MaskedPatches(const View& x, const View& y, const Window& window);
  bool padded() const { return padding.top_bits != 0; }
  // Applies a function from view to view.
  template <class Reshape>
  void reshape(const Reshape& reshaped) {
    view = reshaped(view);
    padding.places = reshaped(padding.places);
  }
};

}  // namespace paddle_opencl::compute
