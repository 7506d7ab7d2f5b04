// Every engine but the products on drawn shapes, strides, offsets and attributes, against plain loops.

#include "property.h"

#include <gmock/gmock.h>

#include "compute/autotune/choice.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.h"
#include "compute/pooling/pool.h"
#include "compute/random/random.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/sum_to.h"
#include "compute/scan/scan.h"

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
  running_sum(target, form, x, out);
  each_index(shape, [&](Index step) {
    const Dims i = with(step, 1, form.reverse ? shape[1] - 1 - step[1] : step[1]);
    out[i] = (totals[i] += x[i]) - (form.exclusive ? x[i] : 0);
  });
  expect(out);
}

TEST_P(Elements, Sort) {
  const bool descending = flip();
  Guarded x = input(shape, 0, -50, 50), out = output(shape);
  cast(target, argsort(target, x, axis, descending), out);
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

// Images, and a window that fits them.
class Windows : public Property {
 protected:
  WindowAxis some_window_axis() {
    const int64_t taps = draw(1, 5);
    return {.taps = taps, .stride = draw(1, 2), .origin = -draw(0, taps / 2)};
  }

  static int64_t side_for(const WindowAxis& along, int64_t outputs) {
    return std::max<int64_t>((outputs - 1) * along.stride + (along.taps - 1) * along.dilation + 1 + 2 * along.origin,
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

TEST_P(Windows, MaxPooling) {
  const Pooling form{.combine = Pooling::Combine::kMax, .window = {some_window_axis(), some_window_axis()}};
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
INSTANTIATE_TEST_SUITE_P(Seed, Windows, testing::Range(0, 4));

}  // namespace
}  // namespace paddle_opencl::compute
