#pragma once

#include <CL/cl.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <optional>

#include "compute/core/dtype.h"
#include "compute/core/fixed_vector.h"
#include "device/stream/launch.h"

namespace paddle_opencl::compute {

// Paddle's tensors have up to nine axes; engines add a few of their own.
inline constexpr int kMaxRank = 12;
using Dims = FixedVector<int64_t, kMaxRank>;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
// Throws if so many elements would overflow a count of bytes.
int64_t product(const Dims& dims);
Dims dense_strides(const Dims& shape);
// NumPy's rule. Throws if the shapes do not fit.
Dims broadcast_shapes(const Dims& a, const Dims& b);
// An axis from the front, given one that may count from the back. A 0-d tensor accepts 0 and -1.
int normalize_axis(int64_t axis, int rank);

// Elements of a buffer. Reshaping methods move no data, and take axes that count from the front.
struct View {
  cl_mem buffer = nullptr;
  int64_t offset = 0;  // in bytes
  DType dtype = DType::kFloat32;
  Dims shape;
  Dims strides;  // in elements; may be zero or negative

  int rank() const { return shape.size(); }
  int64_t size() const { return product(shape); }
  bool empty() const { return size() == 0; }
  bool dense() const;
  int64_t element_offset() const;
  // How far below and above the first element the others lie, in elements.
  int64_t lowest() const;
  int64_t highest() const;
  // From the first byte to the last, and `beyond` that.
  BufferRange range(int64_t beyond = 0) const;

  View reshaped(const Dims& new_shape) const;  // of a dense view
  View permuted(const Dims& order) const;
  View swapped(int a, int b) const;
  View moved(int from, int to) const;
  View sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  View flipped(int axis) const;
  View unsqueezed(int axis) const;
  View at(int axis, int64_t index) const;  // without that axis
  // Without the two axes, and with their diagonal last. A positive shift lies towards `b`'s end.
  View diagonal(int a, int b, int64_t shift = 0) const;
  View around(int axis) const;  // of a dense view: [all axes before, that axis, all after]
  View matrix() const;          // of a dense view: [all axes but the last, that]
  View flat() const { return reshaped({size()}); }
  View with_rank(int new_rank) const;         // adds leading axes of size 1
  View split(int axis, int64_t parts) const;  // [..., n, ...] becomes [..., parts, n / parts, ...]
  View broadcast_to(const Dims& new_shape) const;
  View retyped(DType new_dtype) const;  // of the same size

  // Engines see complex numbers as pairs of reals. A real view is its own parts() and real().
  View parts() const;  // with a last axis of size 2
  View bits() const;   // the parts, as unsigned integers
  View real() const;
  View imaginary() const;

  friend bool operator==(const View&, const View&) = default;
};

// An output that the caller may not want.
using Output = std::optional<View>;

// Strides without gaps, with the axes in memory in the order of `model`'s.
Dims dense_strides_like(const View& model, const Dims& shape);

// Whether the spans of memory between each view's first and last byte meet.
bool overlap(const View& a, const View& b);
bool within(const View& inner, const View& outer);

}  // namespace paddle_opencl::compute
