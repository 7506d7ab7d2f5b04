#pragma once

#include "compute/index/selection.h"

namespace paddle_opencl::compute {

// Reads a tensor between its elements, with zeros around it. Its last axes are the sampled ones, one for each
// coordinate; the others broadcast against the coordinates.
class Sampler {
 public:
  struct Coordinate {
    View at;               // in the tensor's math type
    bool nearest = false;  // or else linear
  };
  using Coordinates = FixedVector<Coordinate, 3>;

  // Each sample is multiplied by `factor`.
  Sampler(const Target& target, const View& x, const Coordinates& coordinates, const Operand& factor = 1.0);

  // Sums the samples along the axes on which y has size 1.
  void sample(const View& y) const;
  // Adds to `dx`, which is laid out as x is.
  void add_gradient(const View& dy, const View& dx) const;
  // The gradient of each coordinate, and then that of the factor. Each has the coordinates' common shape.
  void point_gradients(const View& dy, const FixedVector<Output, 4>& gradients) const;

 private:
  // The tensor without its sampled axes.
  View base() const;
  // The corners around each point, on a new first axis. They are found once.
  const Selection& corners() const;
  // Of the corners around each point, on a new first axis. Along coordinate `sloped` they are derivatives.
  Temporary weights(int sloped, const Operand& factor) const;

  const Target& target_;
  View x_;
  Coordinates coordinates_;
  Operand factor_;
  mutable std::optional<Selection> corners_;
};

// Room for the axes of the points, before the spatial ones.
inline View with_point_axes(View image, int first_spatial, int count) {
  for (int i = 0; i < count; ++i) image = image.unsqueezed(first_spatial);
  return image;
}

}  // namespace paddle_opencl::compute
