#include "compute/convolution/winograd.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compute/convolution/direct.h"
#include "compute/convolution/volumes.h"
#include "compute/convolution/winograd_transform.h"
#include "property.h"

namespace paddle_opencl::compute {
namespace {

using winograd::Pass;
using winograd::Tile;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr auto kPasses = std::to_array({Pass::kForward, Pass::kTransposed, Pass::kFilterGrad});

Convolution padded_by(int64_t top, int64_t left) {
  return {.window = {{.taps = 3, .origin = -top}, {.taps = 3, .origin = -left}}};
}

// The operands of all three passes, each of which the direct method checks.
class Winograd : public Property {
 protected:
  // Sizes are [batch, in, out, height, width], the last two of y.
  void draw_operands(const Dims& sizes, bool channels_last) {
    // Some row of y must see x, as errors are measured against the largest result.
    const Dims padding{draw(0, std::min<int64_t>(sizes[3] + 1, 3)), draw(0, 1), draw(0, 1), draw(0, 3)};
    form = padded_by(padding[0], padding[2]);
    const int64_t height = std::max<int64_t>(sizes[3] + 2 - padding[0] - padding[1], 1);
    const int64_t width = std::max<int64_t>(sizes[4] + 2 - padding[2] - padding[3], 1);
    shapes = {Dims{sizes[0], sizes[2], sizes[3], sizes[4]}, Dims{sizes[0], sizes[1], height, width},
              Dims{sizes[2], sizes[1], 3, 3}};
    channels_last_ = channels_last;
    y = tensor(shapes[0], channels_last);
    x = tensor(shapes[1], channels_last);
    filter = tensor(shapes[2], false);
  }

  Guarded tensor(const Dims& shape, bool channels_last) {
    if (!channels_last) return input(shape, static_cast<int>(draw(0, 3)));
    Guarded result = input({shape[0], shape[2], shape[3], shape[1]}, 1);
    static_cast<View&>(result) = result.moved(3, 1);
    return result;
  }

  void set(const View& tensor, const Dims& index, float value) const {
    View element = tensor;
    for (const int64_t position : index) element = element.at(0, position);
    target.stream().upload({.buffer = element.buffer, .offset = element.offset}, &value, sizeof(value));
  }

  void set_somewhere(const View& tensor, float value) {
    Dims index;
    for (const int64_t size : tensor.shape) index.push_back(draw(0, size - 1));
    set(tensor, index, value);
  }

  void by_winograd(Pass pass, const View& result) const {
    auto plan = winograd::plan_for(target.capabilities(), pass, x.shape, y.shape, tile);
    plan.band = band.value_or(plan.band);
    plan.chunk = chunk.value_or(plan.chunk);
    if (pass == Pass::kForward) winograd::convolve(target, plan, form, x, filter, result);
    if (pass == Pass::kTransposed) winograd::convolve_transposed(target, plan, form, y, filter, result);
    if (pass == Pass::kFilterGrad) winograd::convolve_filter_grad(target, plan, form, x, y, result);
  }

  void directly(Pass pass, const View& result) const {
    if (pass == Pass::kForward) direct::convolve(target, form, x, filter, result);
    if (pass == Pass::kTransposed) direct::convolve_transposed(target, form, y, filter, result);
    if (pass == Pass::kFilterGrad) direct::convolve_filter_grad(target, form, x, y, result);
  }

  // Compares whole buffers, guards and all. The error may be a share of the largest finite result.
  void expect_as_direct(Pass pass) {
    SCOPED_TRACE(fmt::format("pass {} of x {} and y {}", static_cast<int>(pass), x.shape, y.shape));
    const Guarded result = tensor(shapes.at(static_cast<size_t>(pass)), channels_last_ && pass != Pass::kFilterGrad);
    by_winograd(pass, result);
    const std::vector<double> ours = found(result);
    directly(pass, result);
    const std::vector<double> wanted = found(result);
    double largest = 0;
    for (const double value : wanted) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (std::isfinite(wanted[i])) {
        ASSERT_NEAR(ours[i], wanted[i], 4e-6 * largest) << i;
      } else {
        ASSERT_TRUE(std::isnan(wanted[i]) ? std::isnan(ours[i]) : ours[i] == wanted[i])
            << ours[i] << " at " << i << " should be " << wanted[i];
      }
    }
  }

  void expect_all_as_direct() {
    for (const Pass pass : kPasses) expect_as_direct(pass);
  }

  Tile tile = GetParam() % 2 == 0 ? Tile::kLarge : Tile::kSmall;
  std::optional<int64_t> band, chunk;
  Convolution form;
  std::array<Dims, 3> shapes;  // of each pass's result
  Guarded x, filter, y;

 private:
  bool channels_last_ = false;
};

TEST_P(Winograd, AgreesWithTheDirectSum) {
  for (const bool channels_last : {false, true}) {
    for (const Dims& sizes : {Dims{2, 19, 17, draw(1, 6), draw(1, 9)}, Dims{1, 16, 3, draw(1, 5), draw(33, 40)}}) {
      draw_operands(sizes, channels_last);
      expect_all_as_direct();
    }
  }
}

TEST_P(Winograd, GoesThroughBandsAndChunks) {
  draw_operands({2, 5, 37, 7, 9}, false);
  band = 8;
  chunk = 16;
  expect_all_as_direct();
  set(x, {0, 1, 0, 0}, kInfinity);  // in the first band, and only the last is summed again
  set(y, {1, 36, 6, 8}, -kInfinity);
  expect_all_as_direct();
}

TEST_P(Winograd, PutsNanAndInfinityWhereTheDirectSumDoes) {
  for (const bool channels_last : {false, true}) {
    for (const Guarded* spoilt : {&x, &filter, &y}) {
      draw_operands({2, 16, 17, 3, 6}, channels_last);
      for (const float value : {kInfinity, -kInfinity, NAN}) set_somewhere(*spoilt, value);
      set(*spoilt, {0, 0, 0, 0}, kInfinity);  // next to the padding
      expect_all_as_direct();
    }
  }
}

TEST_P(Winograd, SumsAgainWhatOverflowsInATransform) {
  draw_operands({1, 1, 1, 4, 8}, false);
  const auto fill = [&](const View& tensor, float value) {
    each_index(tensor.shape, [&](const Dims& index) { set(tensor, index, value); });
  };
  fill(x, 0x1.8p127F);
  fill(filter, 0x1p-10F);
  fill(y, 0x1p-10F);
  expect_all_as_direct();
  fill(y, 0x1.8p127F);
  expect_as_direct(Pass::kTransposed);
}

TEST_P(Winograd, TakesVolumesSliceBySlice) {
  using Method = void (*)(const Target&, const Convolution&, const View&, const View&, const View&);
  const int64_t taps = 3 + GetParam();
  const int64_t before = draw(0, taps - 1);
  const int64_t depth = 5 + before + draw(0, taps - 1) - taps + 1;
  form = padded_by(1, 0);
  form.window.insert(0, {.taps = taps, .origin = -before});
  x = input({2, 6, 5, 4, 7}), filter = input({17, 6, taps, 3, 3}), y = input({2, 17, depth, 4, 5});
  const auto agree = [&](Method ours, Method plain, const View& a, const View& b, const Dims& shape) {
    const Guarded result = input(shape);
    ours(target, form, a, b, result);
    const std::vector<double> values = found(result);
    plain(target, form, a, b, result);
    const std::vector<double> wanted = found(result);
    // Sums of small whole numbers, so any wrong term is off by 1 or more.
    for (size_t i = 0; i < wanted.size(); ++i) {
      ASSERT_TRUE(std::isnan(wanted[i]) ? std::isnan(values[i]) : std::abs(values[i] - wanted[i]) < 0.01) << i;
    }
  };
  agree(volumes::convolve, direct::convolve, x, filter, y.shape);
  agree(volumes::convolve_transposed, direct::convolve_transposed, y, filter, x.shape);
  agree(volumes::convolve_filter_grad, direct::convolve_filter_grad, x, y, filter.shape);
}

INSTANTIATE_TEST_SUITE_P(Seed, Winograd, testing::Values(0, 1));

Capabilities cpu() { return {.style = KernelStyle::kCpu, .compute_units = 2, .vector_width = 8, .buffer = 1 << 30}; }
Capabilities gpu() { return {.style = KernelStyle::kGpu, .compute_units = 60, .buffer = 1 << 30}; }

View outline(const Dims& shape, int64_t offset = 0, DType dtype = DType::kFloat32) {
  return {.offset = offset, .dtype = dtype, .shape = shape, .strides = dense_strides(shape)};
}

TEST(WinogradPlan, PaysForWideLayersWithManyPixels) {
  for (const Capabilities& device : {cpu(), gpu()}) {
    for (const Pass pass : kPasses) {
      const auto pays = [&](const Dims& x, int64_t out) {
        return winograd::relative_cost(device, pass, outline(x), outline(with(x, 1, out))) < 1;
      };
      EXPECT_TRUE(pays({32, 256, 28, 28}, 256));
      EXPECT_FALSE(pays({32, 3, 224, 224}, 64));
      EXPECT_FALSE(pays({1, 512, 2, 2}, 512));
    }
  }
}

TEST(WinogradPlan, ScratchDoesNotGrowWithTheImages) {
  for (const Capabilities& device : {cpu(), gpu()}) {
    for (const Pass pass : kPasses) {
      const Dims shape{64, 1024, 500, 500};
      const winograd::Plan plan = winograd::plan_for(device, pass, shape, shape, {});
      EXPECT_LE(winograd::points_of(plan.tile) * std::max(plan.band, plan.chunk) * shape[1] * 4, 64 << 20);
    }
  }
}

TEST(WinogradPlan, AppliesToPlainWindowsOnly) {
  const auto applies = [](const Convolution& form, DType dtype = DType::kFloat32, int64_t y_offset = 2 << 20) {
    return winograd::applies(Pass::kForward, form, outline({1, 16, 8, 8}, 0, dtype),
                             outline({16, 16, 3, 3}, 1 << 20, dtype), outline({1, 16, 8, 8}, y_offset, dtype));
  };
  const Convolution plain = padded_by(1, 1);
  EXPECT_TRUE(applies(plain));
  EXPECT_FALSE(applies(plain, DType::kFloat64));
  EXPECT_FALSE(applies(plain, DType::kFloat32, 0));
  EXPECT_FALSE(applies({.window = plain.window, .groups = 2}));
  for (const WindowAxis& other :
       {WindowAxis{.taps = 2}, WindowAxis{.taps = 3, .stride = 2}, WindowAxis{.taps = 3, .dilation = 2}}) {
    EXPECT_FALSE(applies({.window = {plain.window[0], other}}));
  }
}

}  // namespace
}  // namespace paddle_opencl::compute
