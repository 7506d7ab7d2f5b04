// Depthwise convolution against a plain loop, with a window and layout for each way that the GPU style divides it.

#include "compute/convolution/packed.h"
#include "property.h"

namespace paddle_opencl::compute {
namespace {

// Channels first, as they come or with aligned pairs of columns; channels last, with whole aligned vectors or with any
// count of channels; or strides of any kind.
enum class Order : uint8_t { kPlanes, kPairs, kVectors, kChannels, kAny };

struct Case {
  Order order;
  WindowAxis down, across;
};

// The last one has a random window. Every fourth is in bfloat16.
const auto kCases = std::to_array<Case>({
    {Order::kPlanes, {.taps = 3}, {.taps = 3}},
    {Order::kPlanes, {.taps = 1}, {.taps = 17, .stride = 2}},
    {Order::kChannels, {.taps = 2, .stride = 3}, {.taps = 3, .stride = 2, .dilation = 4}},
    {Order::kVectors, {.taps = 5, .stride = 2}, {.taps = 3}},
    {Order::kPlanes, {.taps = 13}, {.taps = 2, .stride = 3, .dilation = 2}},
    {Order::kPairs, {.taps = 3, .stride = 2}, {.taps = 3, .stride = 2}},
    {Order::kPlanes, {.taps = 7}, {.taps = 4}},
    {Order::kPairs, {.taps = 9}, {.taps = 6, .stride = 2}},
    {Order::kAny},
});

class Depthwise : public Property {
 protected:
  Depthwise() {
    if (order != Order::kAny) return;
    for (WindowAxis& along : form.window) along = {.taps = length(12), .stride = length(5), .dilation = length(6)};
  }

  // Sizes and padding are arguments, so further ones build nothing.
  void draw_sizes(int round) {
    form.groups = order == Order::kVectors ? 4 * length(12) : length(40) + 1;
    const int64_t longest = round == 0 ? 9 : 20;  // small images have a kernel of their own
    x_shape = y_shape = {length(3), form.groups, length(longest), length(longest)};
    for (const int i : {0, 1}) {
      WindowAxis& along = form.window[i];
      const int64_t reach = (along.taps - 1) * along.dilation;
      along.origin = -draw(0, reach + 1);
      const int64_t covered = along.origin + (y_shape[2 + i] - 1) * along.stride + reach + 1;
      x_shape[2 + i] = std::max<int64_t>(covered + draw(-reach - 1, along.stride - 1), 1);
    }
    if (order == Order::kPairs) x_shape[3] = round_up(x_shape[3], 2);
  }

  Guarded image(const Dims& shape, bool is_output = false) {
    const bool last = order == Order::kVectors || order == Order::kChannels;
    const Dims stored = last ? Dims{shape[0], shape[2], shape[3], shape[1]} : shape;
    const int dense_axes = order == Order::kAny ? 0 : 4;
    const auto draw_one = [&] { return is_output ? output(stored, dense_axes) : input(stored, dense_axes); };
    Guarded result = draw_one();
    while ((order == Order::kVectors || order == Order::kPairs) && result.element_offset() % 4 != 0)
      result = draw_one();
    if (last) static_cast<View&>(result) = result.moved(3, 1);
    return result;
  }

  // Visits the indices into x, the filter and y of each product that is not with padding.
  template <class Visit>
  void each_product(const Visit& visit) const {
    const Window& window = form.window;
    each_index({y_shape[2], y_shape[3], window[0].taps, window[1].taps}, [&](const Dims& i) {
      const auto at = [&](int a) { return window[a].origin + i[a] * window[a].stride + i[2 + a] * window[a].dilation; };
      if (at(0) < 0 || at(0) >= x_shape[2] || at(1) < 0 || at(1) >= x_shape[3]) return;
      each_index({y_shape[0], form.groups}, [&](const Dims& j) {
        visit(Dims{j[0], j[1], at(0), at(1)}, Dims{j[1], 0, i[2], i[3]}, Dims{j[0], j[1], i[0], i[1]});
      });
    });
  }

  Order order = kCases.at(GetParam()).order;
  Convolution form{.window = {kCases.at(GetParam()).down, kCases.at(GetParam()).across}};
  Dims x_shape, y_shape;
};

constexpr int kSizesPerCase = 3;

TEST_P(Depthwise, ConvolutionAndItsGradients) {
  for (int round = 0; round < kSizesPerCase; ++round) {
    draw_sizes(round);
    Guarded x = image(x_shape), dy = image(y_shape), y = image(y_shape, true), dx = image(x_shape, true);
    const int dense_axes = order == Order::kAny ? 0 : 4;
    Guarded filter = input({form.groups, 1, form.window[0].taps, form.window[1].taps}, dense_axes);
    Guarded dfilter = output(filter.shape, dense_axes);
    convolve(target, form, x, filter, y);
    convolve_transposed(target, form, dy, filter, dx);
    convolve_filter_grad(target, form, x, dy, dfilter);
    each_product([&](const Dims& in_x, const Dims& in_filter, const Dims& in_y) {
      y[in_y] += x[in_x] * filter[in_filter];
      dx[in_x] += dy[in_y] * filter[in_filter];
      dfilter[in_filter] += x[in_x] * dy[in_y];
    });
    for (const Guarded& result : {y, dx, dfilter}) expect(result);
  }
}

class PackedDepthwise : public Depthwise {};

TEST_P(PackedDepthwise, AppliesItsEpilogue) {
  for (int round = 0; round < kSizesPerCase; ++round) {
    draw_sizes(round);
    Guarded x = image(x_shape), skip = image(y_shape), y = image(y_shape, true);
    Guarded taps = image({1, form.groups, form.window[0].taps, form.window[1].taps}), bias = input({form.groups}, 1);
    convolve_packed(target, form.window, x.moved(1, 3), FilterLayout::kTaps, taps.at(0, 0).moved(0, 2).unsqueezed(3),
                    y.moved(1, 3), {"sum, bias, skip => larger(sum + bias, skip)", {bias, skip.moved(1, 3)}});
    each_product([&](const Dims& in_x, const Dims& in_filter, const Dims& in_y) {
      y[in_y] += x[in_x] * taps[{0, in_filter[0], in_filter[2], in_filter[3]}];
    });
    each_index(y_shape, [&](const Dims& i) { y[i] = std::max(y[i] + bias[{i[1]}], skip[i]); });
    expect(y);
  }
}

INSTANTIATE_TEST_SUITE_P(Case, Depthwise, testing::Range(0, static_cast<int>(kCases.size())));
INSTANTIATE_TEST_SUITE_P(Case, PackedDepthwise, testing::Values(2, 3));

}  // namespace
}  // namespace paddle_opencl::compute
