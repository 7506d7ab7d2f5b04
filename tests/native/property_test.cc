// Every engine on drawn shapes, strides, offsets and attributes, against plain loops.

#include "property.h"

#include "compute/attention/attention.h"
#include "compute/copy/copy.h"
#include "compute/gemm/contract.h"
#include "compute/convolution/convolution.h"
#include "compute/gemm/matmul.h"
#include "compute/index/scatter.h"
#include "compute/map/cast.h"
#include "compute/map/map.h"
#include "compute/random/random.h"
#include "compute/reduce/sum_to.h"
#include "compute/row/softmax.h"
#include "compute/scan/scan.h"
#include "compute/sort/sort.h"
#include "compute/window/pool.h"

namespace paddle_opencl::compute {
namespace {

using Index = const Dims&;

constexpr int64_t kElements = 20'000;

// With a rank from 1 to 4, and one of its axes.
class Elements : public Property {
 protected:
  Dims shape = some_shape(static_cast<int>(draw(1, 4)), kElements);
  int axis = static_cast<int>(draw(0, shape.size() - 1));
};

TEST_P(Elements, Map) {
  Guarded x = input(broadcasting(shape)), y = input(shape), out = output(shape);
  map(target, "x, y, k => x * y + k", {x, y, 2.0}, {out});
  each_index(shape, [&](Index i) { out[i] = x[i] * y[i] + 2; });
  expect(out);
}

TEST_P(Elements, Copy) {
  Guarded x = input(shape), out = output(shape);
  copy(target, x, out);
  each_index(shape, [&](Index i) { out[i] = x[i]; });
  expect(out);
}

TEST_P(Elements, Reduce) {
  Guarded x = input(shape), out = output(with(broadcasting(shape), axis, 1));
  sum_to(target, x, out);
  each_index(shape, [&](Index i) { out[i] += x[i]; });
  expect(out);
}

TEST_P(Elements, Row) {
  Guarded x = input(shape), totals = output(with(shape, axis, 1)), out = output(shape);
  softmax(target, x, axis, out);
  each_index(shape, [&](Index i) { totals[i] += std::exp(x[i]); });
  each_index(shape, [&](Index i) { out[i] = std::exp(x[i]) / totals[i]; });
  expect(out, 1e-6);
}

TEST_P(Elements, Scan) {
  shape = some_shape(3, kElements);
  const Scan form{.exclusive = flip(), .reverse = flip()};
  Guarded x = input(shape), totals = output(with(shape, 1, 1)), out = output(shape);
  scan(target, form, x, out);
  each_index(shape, [&](Index step) {
    const Dims i = with(step, 1, form.reverse ? shape[1] - 1 - step[1] : step[1]);
    out[i] = (totals[i] += x[i]) - (form.exclusive ? x[i] : 0);
  });
  expect(out);
}

TEST_P(Elements, Sort) {
  const bool descending = flip();
  Guarded x = input(shape, 0, -50, 50), out = output(shape);
  cast(target, sorting_order(target, x, axis, descending), out);
  each_index(with(shape, axis, 1), [&](Index row) {
    std::vector<int> order(shape[axis]);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int j) { return std::pair(x[with(row, axis, j)] * (descending ? -1 : 1), j); });
    for (int j = 0; j < shape[axis]; ++j) out[with(row, axis, j)] = order[j];
  });
  expect(out);
}

TEST_P(Elements, GatherAndScatter) {
  const int64_t size = length(100);
  Guarded x = input(with(shape, axis, size)), index = input(broadcasting(shape), 0, -size, size - 1);
  shape[axis] = index.shape[axis];
  Guarded values = input(shape), out = output(shape);
  const Temporary integers = target.temporary(DType::kInt64, index.shape);
  cast(target, index, integers);
  const Selection selection = select_along(target, x, axis, integers);
  const auto picked = [&](Index i) -> double& { return x[with(i, axis, (std::lround(index[i]) + size) % size)]; };
  gather(target, selection, out);
  each_index(shape, [&](Index i) { out[i] = picked(i); });
  expect(out);

  const bool adds = flip();
  scatter(target, selection, values, {.merge = adds ? Merge::kSum : Merge::kLast});
  each_index(shape, [&](Index i) { picked(i) = values[i] + (adds ? picked(i) : 0); });
  expect(x);
}

TEST_P(Elements, RandomNumbersDependOnTheElementAndNotOnTheLayout) {
  Guarded dense = output(shape, shape.size()), out = output(shape);
  uniform(target, {.seed = 5}, 1, 2, dense);
  uniform(target, {.seed = 5}, 1, 2, out);
  dense.host = found(dense);
  each_index(shape, [&](Index i) { out[i] = std::clamp(dense[i], 1.0, 2.0); });
  expect(out);
}

class Products : public Property {};

TEST_P(Products, Matmul) {
  const int64_t batch = length(3), m = length(150), n = length(150), k = length(600);
  Guarded a = input({flip() ? batch : 1, m, k}), b = input({batch, k, n}), c = output({flip() ? batch : 1, m, n});
  matmul(target, a, b, c);
  each_index({batch, m, n, k},
             [&](Index i) { c[{i[0], i[1], i[2]}] += a[{i[0], i[1], i[3]}] * b[{i[0], i[3], i[2]}]; });
  expect(c);
}

TEST_P(Products, QuantizedWeights) {
  const int64_t m = length(20), n = 2 * length(40), k = 64 * length(4), group = flip() ? 64 : k;
  const int bits = flip() ? 8 : 4;
  Guarded a = input({m, k}, 1), weights = input({k, n}, 2), c = output({m, n}, 2);
  const Temporary values = target.temporary(DType::kInt8, {n * bits / 8, k});
  const Temporary scales = target.temporary(DType::kFloat32, {k / group, n});
  const Quantized packed{.values = values, .scales = scales, .bits = bits, .group = group};
  quantize(target, weights, packed);
  contract(target, a, packed, c);
  const Temporary unpacked = target.temporary(DType::kFloat32, {k, n});
  dequantize(target, packed, unpacked);
  const auto rounded = target.download<float>(unpacked);
  each_index({k, n}, [&](Index i) { ASSERT_NEAR(rounded[i[0] * n + i[1]], weights[i], bits == 8 ? 0.012 : 0.22); });
  each_index({m, n, k}, [&](Index i) { c[{i[0], i[1]}] += a[{i[0], i[2]}] * rounded[i[2] * n + i[1]]; });
  expect(c, 1e-4);
}

TEST_P(Products, Attention) {
  const int64_t batch = length(2), key_heads = length(2), heads = key_heads * length(3);
  const int64_t queries = length(80), keys = length(140), width = flip() ? 32 : length(40);
  Guarded q = input({batch, heads, queries, width}, 1), out = output(q.shape, 1);
  Guarded k = input({batch, key_heads, keys, width}, 1), v = input(k.shape, 1);
  const Attention form{.q = q, .k = k, .v = v, .scale = 0.125, .causal = flip()};
  attend(target, form, out, target.temporary(DType::kFloat32, {batch, heads, queries}));
  each_index({batch, heads, queries}, [&](Index i) {
    double total = 0;
    for (int64_t key = 0; key < (form.causal ? i[2] + 1 + keys - queries : keys); ++key) {
      const auto own = [&](int64_t d) { return Dims{i[0], i[1], i[2], d}; };
      const auto other = [&](int64_t d) { return Dims{i[0], i[1] / (heads / key_heads), key, d}; };
      double score = 0;
      for (int64_t d = 0; d < width; ++d) score += q[own(d)] * k[other(d)];
      const double weight = std::exp(score * form.scale);
      total += weight;
      for (int64_t d = 0; d < width; ++d) out[own(d)] += (v[other(d)] - out[own(d)]) * weight / total;
    }
  });
  expect(out, 1e-5);
}

// Images, and a window that fits them.
class Windows : public Property {
 protected:
  Slide some_slide(bool dilated) {
    const int64_t taps = draw(1, 5);
    return {.taps = taps, .stride = draw(1, 2), .dilation = dilated ? length(2) : 1, .origin = -draw(0, taps / 2)};
  }

  static int64_t side_for(const Slide& slide, int64_t outputs) {
    return std::max<int64_t>((outputs - 1) * slide.stride + (slide.taps - 1) * slide.dilation + 1 + 2 * slide.origin,
                             1);
  }

  // Visits the output's, the tap's and the input's row and column, wherever the input is not padding.
  template <class Visit>
  static void each_tap(const Window& window, const View& x, const View& y, const Visit& visit) {
    each_index({y.shape[2], y.shape[3], window[0].taps, window[1].taps}, [&](Index i) {
      const auto at = [&](int a) { return window[a].origin + i[a] * window[a].stride + i[2 + a] * window[a].dilation; };
      if (at(0) >= 0 && at(0) < x.shape[2] && at(1) >= 0 && at(1) < x.shape[3]) visit(i, at(0), at(1));
    });
  }

  int64_t batch = length(3), height = length(12), width = length(40);
};

TEST_P(Windows, ConvolutionAndItsGradients) {
  const bool depthwise = GetParam() % 3 == 0;
  const int64_t groups = length(depthwise ? 20 : 2), in = depthwise ? 1 : length(9), out = depthwise ? 1 : length(20);
  const Convolution form{.window = {some_slide(true), some_slide(true)}, .groups = groups};
  Guarded x = input({batch, groups * in, side_for(form.window[0], height), side_for(form.window[1], width)});
  Guarded filter = input({groups * out, in, form.window[0].taps, form.window[1].taps});
  Guarded dy = input({batch, groups * out, height, width});
  Guarded y = output(dy.shape), dx = output(x.shape), dfilter = output(filter.shape);
  convolve(target, form, x, filter, y);
  convolve_transposed(target, form, dy, filter, dx);
  convolve_filter_grad(target, form, x, dy, dfilter);
  each_tap(form.window, x, y, [&](Index tap, int64_t row, int64_t column) {
    each_index({batch, groups * out, in}, [&](Index i) {
      const Dims in_x{i[0], i[1] / out * in + i[2], row, column};
      const Dims in_y{i[0], i[1], tap[0], tap[1]};
      const Dims in_filter{i[1], i[2], tap[2], tap[3]};
      y[in_y] += x[in_x] * filter[in_filter];
      dx[in_x] += dy[in_y] * filter[in_filter];
      dfilter[in_filter] += x[in_x] * dy[in_y];
    });
  });
  for (const Guarded& result : {y, dx, dfilter}) expect(result);
}

TEST_P(Windows, MaxPooling) {
  const Pooling form{.combine = Pooling::Combine::kMax, .window = {some_slide(false), some_slide(false)}};
  const int64_t channels = length(20);
  Guarded x = input({batch, channels, side_for(form.window[0], height), side_for(form.window[1], width)}, 0, -99, 99);
  Guarded y = output({batch, channels, height, width}, 0, -100);
  pool(target, form, x, y);
  each_tap(form.window, x, y, [&](Index tap, int64_t row, int64_t column) {
    each_index({batch, channels}, [&](Index i) {
      double& most = y[{i[0], i[1], tap[0], tap[1]}];
      most = std::max(most, x[{i[0], i[1], row, column}]);
    });
  });
  expect(y);
}

INSTANTIATE_TEST_SUITE_P(Seed, Elements, testing::Range(0, 4));
INSTANTIATE_TEST_SUITE_P(Seed, Products, testing::Range(0, 4));
INSTANTIATE_TEST_SUITE_P(Seed, Windows, testing::Range(0, 4));

}  // namespace
}  // namespace paddle_opencl::compute
