#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "audited_target.h"

namespace paddle_opencl::compute {

template <class Visit>
void each_index(const Dims& shape, const Visit& visit) {
  Dims index = shape;
  for (int64_t number = 0; number < product(shape); ++number) {
    int64_t rest = number;
    for (int axis = shape.size() - 1; axis >= 0; rest /= shape[axis--]) index[axis] = rest % shape[axis];
    visit(index);
  }
}

inline Dims with(Dims dims, int axis, int64_t value) {
  dims[axis] = value;
  return dims;
}

// A view of a buffer that is NaN elsewhere, and what that whole buffer should hold. A stray read spoils a result, and a
// stray write a guard.
struct Guarded : Temporary {
  std::vector<double> host;

  // Axes of size 1 broadcast.
  double& operator[](const Dims& index) {
    int64_t position = element_offset();
    for (int axis = 0; axis < rank(); ++axis) position += shape[axis] > 1 ? index[axis] * strides[axis] : 0;
    return host.at(position);
  }
};

// Each case draws from its own seed. --gtest_random_seed=N gives other cases.
class Property : public testing::TestWithParam<int> {
 protected:
  int64_t draw(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool flip() { return draw(0, 1) == 1; }
  // Small sizes are as likely as large ones.
  int64_t length(int64_t most) {
    return draw(1, std::max<int64_t>(most >> draw(0, std::bit_width(most + 0UL) - 1), 1));
  }

  Dims some_shape(int rank, int64_t elements) {
    Dims shape;
    for (; shape.size() < rank; elements /= shape.back()) shape.push_back(length(elements));
    shape.back() *= length(elements);
    std::ranges::shuffle(shape, random_);
    return shape;
  }

  Dims broadcasting(Dims shape) {
    for (int64_t& size : shape) size = draw(0, 3) == 0 ? 1 : size;
    return shape;
  }

  // Half are dense. The last `dense_axes` of the others are too.
  View some_layout(const Dims& shape, int dense_axes) {
    Dims order = shape;
    std::iota(order.begin(), order.end(), 0);
    const int loose = flip() ? 0 : shape.size() - dense_axes;
    std::shuffle(order.begin(), order.begin() + loose, random_);
    View view{.dtype = dtype, .shape = shape, .strides = shape};
    int64_t extent = 1;
    for (int i = shape.size() - 1; i >= 0; --i) {
      const auto axis = static_cast<int>(order[i]);
      const bool plain = i >= loose || flip();
      view.strides[axis] = plain ? extent : extent * draw(1, 2) * (flip() ? 1 : -1);
      extent = std::abs(view.strides[axis]) * (shape[axis] + (plain ? 0 : draw(0, 2)));
    }
    view.offset = (kGuard + draw(0, 1) * draw(0, 15) - view.lowest()) * size_of(dtype);
    return view;
  }

  // Of whole numbers, whose sums are exact in any order.
  Guarded input(const Dims& shape, int dense_axes = 0, int64_t low = -3, int64_t high = 3) {
    return filled(some_layout(shape, dense_axes), low, high);
  }

  Guarded filled(const View& layout, int64_t low = -3, int64_t high = 3) {
    Guarded result{{layout, nullptr}};
    result.host.assign(result.element_offset() + result.highest() + 1 + kGuard, NAN);
    each_index(layout.shape, [&](const Dims& index) { result[index] = static_cast<double>(draw(low, high)); });
    upload(result);
    return result;
  }

  void upload(Guarded& tensor) const {
    std::vector<uint16_t> halves;
    for (const double value : tensor.host) {
      const auto [low_half, high_half] = std::bit_cast<std::array<uint16_t, 2>>(static_cast<float>(value));
      if (dtype == DType::kFloat32) halves.push_back(low_half);
      halves.push_back(high_half);
    }
    const Temporary whole = target.upload(dtype, {std::ssize(tensor.host)}, halves);
    tensor.buffer = whole.buffer;
    tensor.owner = whole.owner;
  }

  // It holds rubbish on the device, and `start` on the host.
  Guarded output(const Dims& shape, int dense_axes = 0, double start = 0) {
    Guarded result = input(shape, dense_axes, 77, 77);
    each_index(shape, [&](const Dims& index) { result[index] = start; });
    return result;
  }

  std::vector<double> found(const Guarded& tensor) const {
    const auto halves = target.download<uint16_t>(
        {.buffer = tensor.buffer, .dtype = tensor.dtype, .shape = {std::ssize(tensor.host)}, .strides = {1}});
    std::vector<double> values;
    for (size_t i = 0; i < halves.size(); ++i) {
      const uint32_t low_half = tensor.dtype == DType::kFloat32 ? halves[i++] : 0;
      values.push_back(std::bit_cast<float>(uint32_t{halves[i]} << 16 | low_half));
    }
    return values;
  }

  void expect(const Guarded& tensor, double tolerance = 0) const {
    SCOPED_TRACE(fmt::format("{} {} with strides {}", info(tensor.dtype).name, tensor.shape, tensor.strides));
    const std::vector<double> values = found(tensor);
    const double rounding = tensor.dtype == DType::kFloat32 ? 0 : 1.0 / 256;
    for (size_t i = 0; i < values.size(); ++i) {
      const double wanted = tensor.host[i];
      if (std::isnan(wanted)) {
        ASSERT_TRUE(std::isnan(values[i])) << "the guard at " << i << " is " << values[i];
      } else {
        ASSERT_NEAR(values[i], wanted, tolerance * (1 + std::abs(wanted)) + rounding * std::abs(wanted)) << i;
      }
    }
  }

  AuditedTarget target;
  DType dtype = GetParam() % 4 == 3 ? DType::kBFloat16 : DType::kFloat32;

  static constexpr int64_t kGuard = 64;

 private:
  std::mt19937_64 random_{static_cast<uint64_t>(GetParam() + 1000 * GTEST_FLAG_GET(random_seed))};
};

}  // namespace paddle_opencl::compute
