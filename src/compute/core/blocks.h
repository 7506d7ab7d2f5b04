#pragma once

#include "compute/core/view.h"

namespace paddle_opencl::compute {

// Neighbouring blocks of one size along an axis.
struct Blocks {
  int64_t first, count, size, pitch;

  // The axis becomes [count, size].
  View of_elements(const View& view, int axis) const {
    return view.sliced(axis, first * pitch, count * size).split(axis, count);
  }
  // An axis with a value for each block becomes [count, 1].
  View of_blocks(const View& view, int axis) const { return view.sliced(axis, first, count).unsqueezed(axis + 1); }
};

// The whole blocks of an axis, and its shorter last one, where there are such.
inline FixedVector<Blocks, 2> blocks_of(int64_t length, int64_t size) {
  FixedVector<Blocks, 2> all;
  if (length >= size) all.push_back({.first = 0, .count = length / size, .size = size, .pitch = size});
  if (length % size != 0) all.push_back({.first = length / size, .count = 1, .size = length % size, .pitch = size});
  return all;
}

}  // namespace paddle_opencl::compute
