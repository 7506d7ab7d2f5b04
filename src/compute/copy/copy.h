#pragma once

#include <span>

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// These move bits by element size, so they take every dtype on every device.

// `from` broadcasts to the shape of `to`, and may overlap it.
void copy(const Target& target, const View& from, const View& to);
// As Stream::copy, but on all of a CPU's cores, where its driver would take one. It needs no scratch memory.
void copy_bytes(const Target& target, Location to, Location from, int64_t bytes);
// A dense copy.
Temporary cloned(const Target& target, const View& from);

// `element` is one value as the view stores it.
void fill(const Target& target, const View& to, std::span<const std::byte> element);
void zero(const Target& target, const View& to);
Temporary zeros(const Target& target, DType dtype, const Dims& shape);

// Takes `chosen` where the mask is true and `otherwise` elsewhere. All broadcast to the shape of `to`.
void choose(const Target& target, const View& mask, const View& chosen, const View& otherwise, const View& to);

enum class Triangle : uint8_t { kLower, kUpper };
// Copies one side of a diagonal of the last two axes, with the diagonal, and zeroes the other side.
void keep_triangle(const Target& target, const View& from, const View& to, Triangle side, int64_t diagonal);

}  // namespace paddle_opencl::compute
