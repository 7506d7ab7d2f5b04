#include "compute/core/view.h"

#include <numeric>

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 58;

int64_t begin(const View& view) { return view.offset + view.lowest() * size_of(view.dtype); }
int64_t end(const View& view) { return view.offset + (view.highest() + 1) * size_of(view.dtype); }

}  // namespace

int64_t product(const Dims& dims) {
  int64_t result = 1;
  bool overflows = false;
  for (const int64_t size : dims) {
    if (size == 0) return 0;
    overflows |= __builtin_mul_overflow(result, size, &result);
  }
  require(!overflows && result < kMostElements, "shape {} has too many elements to count their bytes", dims);
  return result;
}

Dims dense_strides(const Dims& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    int64_t& size = result[result.size() - shorter.size() + axis];
    require(size == shorter[axis] || size == 1 || shorter[axis] == 1, "shapes {} and {} do not broadcast", a, b);
    if (size == 1) size = shorter[axis];
  }
  return result;
}

int normalize_axis(int64_t axis, int rank) {
  const int limit = std::max(rank, 1);
  require(axis >= -limit && axis < limit, "axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + limit : axis);
}

bool View::dense() const {
  const Dims expected = dense_strides(shape);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != expected[axis]) return empty();
  }
  return true;
}

int64_t View::element_offset() const {
  require(offset % size_of(dtype) == 0, "a {} tensor cannot start at byte {} of its storage", info(dtype).name, offset);
  return offset / size_of(dtype);
}

int64_t View::lowest() const {
  int64_t reach = 0;
  for (int axis = 0; axis < rank(); ++axis) reach += std::min<int64_t>((shape[axis] - 1) * strides[axis], 0);
  return reach;
}

int64_t View::highest() const {
  int64_t reach = 0;
  for (int axis = 0; axis < rank(); ++axis) reach += std::max<int64_t>((shape[axis] - 1) * strides[axis], 0);
  return reach;
}

BufferRange View::range(int64_t beyond) const {
  if (buffer == nullptr || std::ranges::count(shape, 0) > 0) return {.buffer = buffer};
  const int64_t first = std::max<int64_t>(begin(*this), 0);  // patches may start in their padding
  return {.buffer = buffer, .offset = first, .bytes = std::max<int64_t>(end(*this) + beyond - first, 0)};
}

View View::reshaped(const Dims& new_shape) const {
  require(dense() && product(new_shape) == size(), "cannot view shape {} with strides {} as {}", shape, strides,
          new_shape);
  return {.buffer = buffer, .offset = offset, .dtype = dtype, .shape = new_shape, .strides = dense_strides(new_shape)};
}

View View::permuted(const Dims& order) const {
  View result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    result.shape[axis] = shape[static_cast<int>(order[axis])];
    result.strides[axis] = strides[static_cast<int>(order[axis])];
  }
  return result;
}

View View::swapped(int a, int b) const {
  View result = *this;
  std::swap(result.shape[a], result.shape[b]);
  std::swap(result.strides[a], result.strides[b]);
  return result;
}

View View::moved(int from, int to) const {
  View result = *this;
  result.shape.erase(from);
  result.strides.erase(from);
  result.shape.insert(to, shape[from]);
  result.strides.insert(to, strides[from]);
  return result;
}

View View::sliced(int axis, int64_t start, int64_t count, int64_t step) const {
  View result = *this;
  result.shape[axis] = count;
  if (count == 0) return result;
  const auto [low, high] = std::minmax({start, start + (count - 1) * step});
  require(count > 0 && low >= 0 && high < shape[axis], "elements {} to {} are outside axis {} of shape {}", low, high,
          axis, shape);
  result.offset += start * strides[axis] * size_of(dtype);
  result.strides[axis] *= step;
  return result;
}

View View::flipped(int axis) const { return sliced(axis, shape[axis] - 1, shape[axis], -1); }

View View::unsqueezed(int axis) const {
  View result = *this;
  result.shape.insert(axis, 1);
  result.strides.insert(axis, 0);
  return result;
}

View View::at(int axis, int64_t index) const {
  View result = sliced(axis, index, 1);
  result.shape.erase(axis);
  result.strides.erase(axis);
  return result;
}

View View::diagonal(int a, int b, int64_t shift) const {
  require(a != b, "a diagonal needs two different axes, but got {} twice", a);
  const int64_t first_a = std::max<int64_t>(-shift, 0);
  const int64_t first_b = std::max<int64_t>(shift, 0);
  const int64_t length = std::max<int64_t>(std::min(shape[a] - first_a, shape[b] - first_b), 0);
  View result = sliced(a, first_a, length).sliced(b, first_b, length);
  for (const int axis : {std::max(a, b), std::min(a, b)}) {
    result.shape.erase(axis);
    result.strides.erase(axis);
  }
  result.shape.push_back(length);
  result.strides.push_back(strides[a] + strides[b]);
  return result;
}

View View::around(int axis) const {
  if (rank() == 0) return reshaped({1, 1, 1});
  const auto* middle = shape.begin() + axis;
  return reshaped({product({shape.begin(), middle}), *middle, product({middle + 1, shape.end()})});
}

View View::matrix() const { return with_rank(1).around(std::max(rank() - 1, 0)).at(2, 0); }

View View::with_rank(int new_rank) const { return rank() < new_rank ? unsqueezed(0).with_rank(new_rank) : *this; }

View View::split(int axis, int64_t parts) const {
  View result = *this;
  result.shape[axis] /= parts;
  result.shape.insert(axis, parts);
  result.strides.insert(axis, strides[axis] * (shape[axis] / parts));
  return result;
}

View View::broadcast_to(const Dims& new_shape) const {
  require(broadcast_shapes(shape, new_shape) == new_shape, "shape {} does not broadcast to {}", shape, new_shape);
  View result = with_rank(new_shape.size());
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (result.shape[axis] != new_shape[axis]) result.strides[axis] = 0;
  }
  result.shape = new_shape;
  return result;
}

View View::retyped(DType new_dtype) const {
  View result = *this;
  result.dtype = new_dtype;
  return result;
}

View View::parts() const {
  if (!is_complex(dtype)) return *this;
  View result = real();
  result.shape.push_back(2);
  result.strides.push_back(1);
  return result;
}

View View::bits() const { return parts().retyped(bits_type(real().dtype)); }

View View::real() const {
  if (!is_complex(dtype)) return *this;
  View result = retyped(math_type(dtype));
  for (int64_t& stride : result.strides) stride *= 2;
  return result;
}

View View::imaginary() const {
  View result = real();
  result.offset += size_of(result.dtype);
  return result;
}

Dims dense_strides_like(const View& model, const Dims& shape) {
  FixedVector<int, kMaxRank> inner_first;
  for (int axis = 0; axis < shape.size(); ++axis) inner_first.push_back(axis);
  std::ranges::sort(inner_first, {}, [&](int axis) { return std::pair(std::abs(model.strides[axis]), -axis); });
  Dims strides = shape;
  int64_t stride = 1;
  for (const int axis : inner_first) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool overlap(const View& a, const View& b) {
  return a.buffer == b.buffer && !a.empty() && !b.empty() && begin(a) < end(b) && begin(b) < end(a);
}

bool within(const View& inner, const View& outer) { return begin(inner) >= begin(outer) && end(inner) <= end(outer); }

}  // namespace paddle_opencl::compute
