#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The elements of a dense tensor that are not zero. Making it waits for their number.
class Nonzeros {
 public:
  Nonzeros(const Target& target, const View& x);

  int64_t count() const { return count_; }
  // Writes a dense int64 row of coordinates for each, as if the tensor had that shape.
  void write(const Dims& shape, const View& to) const;

 private:
  void launch(bool counts, const Dims& shape, const View& to) const;

  const Target& target_;
  Temporary flags_;
  Temporary ends_;  // how many lie up to the end of each chunk
  int64_t count_ = 0;
};

Temporary nonzero_positions(const Target& target, const View& x);
Temporary nonzero_coordinates(const Target& target, const View& x);
// A row of coordinates for each position in a dense tensor of this shape.
Temporary coordinates_of(const Target& target, const View& positions, const Dims& shape);

}  // namespace paddle_opencl::compute
