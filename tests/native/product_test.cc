// Products and convolutions on drawn shapes, strides and offsets, against plain loops: as they are chosen, and by every
// candidate.

#include "compute/autotune/choice.h"
#include "compute/convolution/convolution.h"
#include "compute/convolution/int8.h"
#include "compute/convolution/packed.h"
#include "compute/copy/cast.h"
#include "compute/gemm/grouped.h"
#include "compute/gemm/matmul.h"
#include "compute/gemm/multiply.h"
#include "compute/units/units.h"
#include "property.h"

namespace paddle_opencl::compute {
namespace {

using Index = const Dims&;

class Products : public Property {
 protected:
  void check_matmul(Guarded a, Guarded b, const Dims& shape, Scaling scaling = {}) {
    Guarded c = scaling.beta == 0 ? output(shape) : input(shape);
    matmul(target, a, b, c, scaling);
    each_index(shape, [&](Index i) { c[i] *= scaling.beta; });
    each_index({b.shape[0], shape[1], shape[2], a.shape[2]}, [&](Index i) {
      c[{i[0], i[1], i[2]}] += scaling.alpha * a[{i[0], i[1], i[3]}] * b[{i[0], i[3], i[2]}];
    });
    expect(c);
  }

  // Dense and aligned, with its axes in memory in this order.
  Guarded aligned(const Dims& shape, const Dims& order) {
    Dims permuted;
    for (const int64_t axis : order) permuted.push_back(shape[static_cast<int>(axis)]);
    View layout{.offset = kGuard * size_of(dtype), .dtype = dtype, .shape = shape, .strides = shape};
    for (int i = 0; i < order.size(); ++i) layout.strides[static_cast<int>(order[i])] = dense_strides(permuted)[i];
    return filled(layout);
  }

  void check_quantized(Guarded a, int64_t n, int64_t group, int bits) {
    const int64_t m = a.shape[0], k = a.shape[1];
    Guarded weights = input({k, n}, 2), c = output({m, n}, 2);
    const Temporary values = target.temporary(DType::kInt8, {n * bits / 8, k});
    const Temporary scales = target.temporary(DType::kFloat32, {ceil_div(k, group), n});
    const Quantized packed{.values = values, .scales = scales, .bits = bits, .group = group};
    // Matrix units take the weights as 16-bit floats.
    const bool narrowed = m > gemm::kMostFewRows && usable_matrix_units(target, dtype) != MatrixUnits::kNone;
    const Temporary unpacked = target.temporary(narrowed ? dtype : DType::kFloat32, {k, n});
    // Scales differ, so that a wrong one shows.
    each_index({k, n}, [&](Index i) { weights[i] *= static_cast<double>(1 + (i[0] / group + i[1]) % 3); });
    upload(weights);
    quantize(target, weights, packed);
    contract(target, a, packed, c);
    dequantize(target, packed, unpacked);
    const auto rounded = target.download<float>(with_dtype(target, unpacked, DType::kFloat32));
    each_index({k, n}, [&](Index i) { ASSERT_NEAR(rounded[i[0] * n + i[1]], weights[i], bits == 8 ? 0.036 : 0.66); });
    each_index({m, n, k}, [&](Index i) { c[{i[0], i[1]}] += a[{i[0], i[2]}] * rounded[i[2] * n + i[1]]; });
    expect(c, 1e-4);
  }

  // The shape of y.
  static Dims windowed(const Window& window, Dims shape, int64_t channels) {
    shape[1] = channels;
    for (int i = 0; i < window.size(); ++i) {
      const auto& [taps, stride, dilation, origin] = window[i];
      shape[2 + i] = std::max<int64_t>(shape[2 + i] - 2 * origin - (taps - 1) * dilation - 1, 0) / stride + 1;
    }
    return shape;
  }

  void check_convolution(const Convolution& form, Guarded x, Guarded filter, Guarded dy) {
    SCOPED_TRACE(fmt::format("x {}, filter {}, y {}", x.shape, filter.shape, dy.shape));
    const auto blank = [&](const View& like) {
      Guarded result = filled(like, 77, 77);
      each_index(like.shape, [&](Index i) { result[i] = 0; });
      return result;
    };
    Guarded y = blank(dy), dx = blank(x), dfilter = blank(filter);
    convolve(target, form, x, filter, y);
    convolve_transposed(target, form, dy, filter, dx);
    convolve_filter_grad(target, form, x, dy, dfilter);
    const int64_t in = filter.shape[1], out = filter.shape[0] / form.groups;
    each_index(y.shape, [&](Index in_y) {
      each_index(with(filter.shape, 0, 1), [&](Dims in_filter) {
        in_filter[0] = in_y[1];
        Dims in_x = with(in_y, 1, in_y[1] / out * in + in_filter[1]);
        for (int axis = 2; axis < x.rank(); ++axis) {
          const WindowAxis& along = form.window[axis - 2];
          in_x[axis] = along.origin + in_y[axis] * along.stride + in_filter[axis] * along.dilation;
          if (in_x[axis] < 0 || in_x[axis] >= x.shape[axis]) return;
        }
        y[in_y] += x[in_x] * filter[in_filter];
        dx[in_x] += dy[in_y] * filter[in_filter];
        dfilter[in_filter] += x[in_x] * dy[in_y];
      });
    });
    for (const Guarded& result : {y, dx, dfilter}) expect(result);
  }

  HostTensor whole_numbers(const Dims& shape, int64_t low, int64_t high) {
    HostTensor tensor{.shape = shape, .values = std::vector<float>(product(shape))};
    for (float& each : tensor.values) each = static_cast<float>(draw(low, high));
    return tensor;
  }

  Temporary on_device(const HostTensor& tensor, DType stored) {
    const Temporary floats = target.upload(DType::kFloat32, tensor.shape, tensor.values);
    return stored == DType::kFloat32 ? floats : with_dtype(target, floats, stored);
  }

  // With weights as predictors have them. `image` is [batch, channels, height, width], and is `given` in their dtype
  // unless another is named. The numbers are so small that no sum or point rounds.
  void check_packed(const Window& window, const Dims& image, int64_t outputs, DType stored,
                    FilterLayout layout = FilterLayout::kPanels, std::optional<DType> given = {}) {
    SCOPED_TRACE(fmt::format("x {}, {} outputs", image, outputs));
    const bool of_levels = stored == DType::kInt8;
    const int64_t top = of_levels && flip() ? 127 : layout == FilterLayout::kSmallWinograd ? 15 : 31;
    const int zero = of_levels && flip() ? static_cast<int>(draw(-128, 127)) : 0;
    const HostTensor x = whole_numbers(image, of_levels ? -128 : -31, of_levels ? 127 : 31);
    const HostTensor filter = whole_numbers({outputs, image[1], window[0].taps, window[1].taps}, -top - 1, top);
    const Capabilities& device = target.capabilities();
    const auto pack_levels = layout == FilterLayout::kWinograd ? int8::pack_for_winograd : int8::pack_filter;
    int8::Packed packed =
        of_levels ? pack_levels(device, filter) : int8::Packed{pack_filter(device, layout, filter), stored, 0};
    if (stored == DType::kBFloat16 && device.cpu_style()) packed.words = in_pairs(packed.words);
    dtype = DType::kFloat32;
    Guarded y = filled(aligned(windowed(window, image, outputs), {0, 2, 3, 1}), 77, 77);
    convolve_packed(target, window, on_device(permuted(x, {0, 2, 3, 1}), given.value_or(stored)),
                    of_levels ? FilterLayout::kInt8 : layout, on_device(packed.words, packed.dtype), y.moved(1, 3), {},
                    zero);
    each_index(y.shape, [&](Index in_y) {
      y[in_y] = 0;
      const float* weight = &filter.values[in_y[1] * product(filter.shape) / outputs];
      each_index(with(filter.shape, 0, 1), [&](Index tap) {
        const auto along = [&](int i) {
          return window[i].origin + in_y[2 + i] * window[i].stride + tap[2 + i] * window[i].dilation;
        };
        const bool inside = along(0) >= 0 && along(0) < image[2] && along(1) >= 0 && along(1) < image[3];
        const double level = inside
                                 ? x.values[((in_y[0] * image[1] + tap[1]) * image[2] + along(0)) * image[3] + along(1)]
                                 : static_cast<float>(zero);
        y[in_y] += (level + packed.lift) * *weight++;
      });
    });
    expect(y);
  }

  Window some_window() {
    Window window;
    while (window.size() < 2) {
      const int64_t taps = draw(1, 4);
      window.push_back({.taps = taps, .stride = length(3), .dilation = length(3), .origin = -draw(0, taps)});
    }
    return window;
  }
};

TEST_P(Products, Matmul) {
  const int64_t batch = length(3), m = length(150), n = length(150), k = length(600);
  const Scaling scaling = flip() ? Scaling{} : Scaling{.alpha = -2, .beta = static_cast<double>(draw(0, 2))};
  const Guarded a = input({flip() ? batch : 1, m, k}), b = input({batch, k, n});
  check_matmul(a, b, {flip() ? batch : 1, m, n}, scaling);
}

TEST_P(Products, QuantizedWeights) {
  const int64_t m = length(20), n = 2 * length(40), k = flip() ? 64 * length(4) : length(300);
  const int64_t group = flip() ? 16 * draw(1, 4) : k;
  const int bits = flip() ? 8 : 4;
  check_quantized(flip() ? aligned({m, k}, {0, 1}) : input({m, k}, 1), n, group, bits);
}

TEST_P(Products, ConvolutionAndItsGradients) {
  const bool depthwise = GetParam() % 3 == 0;
  const int64_t groups = length(depthwise ? 20 : 2), in = depthwise ? 1 : length(9), out = depthwise ? 1 : length(20);
  Convolution form{.groups = groups};
  Dims image{length(3), groups * in}, filter{groups * out, in};
  const int axes = depthwise ? 2 : static_cast<int>(draw(1, 3));
  for (int i = 0; i < axes; ++i) {
    const int64_t taps = draw(1, axes == 3 ? 3 : 5);
    form.window.push_back({.taps = taps, .stride = length(4), .dilation = length(4), .origin = -draw(0, taps)});
    image.push_back(draw(1, axes == 3 ? 7 : 24));
    filter.push_back(taps);
  }
  const Guarded x = input(image), weights = input(filter);
  check_convolution(form, x, weights, input(windowed(form.window, image, groups * out)));
}

TEST_P(Products, PackedLevels) {
  const int64_t channels =
      length(target.capabilities().cpu_style() ? 40 : 10) * (target.capabilities().cpu_style() ? 1 : 4);
  check_packed(some_window(), {length(3), channels, draw(1, 12), draw(1, 12)}, length(80), DType::kInt8);
}

TEST_P(Products, PackedPairs) {
  const bool is_wide = target.capabilities().cpu_style() && flip();
  check_packed(some_window(), {length(3), length(40), draw(1, 12), draw(1, 12)}, length(80), DType::kBFloat16,
               FilterLayout::kPanels, is_wide ? DType::kFloat32 : DType::kBFloat16);
}

TEST_P(Products, PackedFloats) {
  check_packed(some_window(), {length(3), length(40), draw(1, 12), draw(1, 12)}, length(80), DType::kFloat32);
}

TEST_P(Products, PackedPairsByWinograd) {
  if (!target.capabilities().cpu_style()) GTEST_SKIP() << "only a CPU has points in pairs";
  const Window window{{.taps = 3, .origin = -draw(0, 2)}, {.taps = 3, .origin = -draw(0, 2)}};
  check_packed(window, {length(3), 2 * draw(8, 50), draw(3, 20), draw(3, 20)}, draw(16, 150), DType::kBFloat16,
               FilterLayout::kSmallWinograd, flip() ? DType::kFloat32 : DType::kBFloat16);
  check_packed(window, {length(3), 2 * draw(8, 50), draw(3, 20), draw(3, 20)}, 16 * length(8) + (flip() ? 5 : 0),
               DType::kInt8, FilterLayout::kWinograd);
}

TEST_P(Products, GroupsOfRows) {
  const int64_t most = GetParam() == 1 ? 4 : 150, depth = GetParam() == 3 ? 72 : length(300),
                columns = GetParam() == 3 ? 40 : length(70);
  const Dims sizes{length(most), 0, most, length(most), 0};
  std::vector<int64_t> parts, owners;
  for (int group = 0; group < sizes.size(); ++group) {
    parts.insert(parts.end(), {sizes[group] > 0 ? std::ssize(owners) : 0, sizes[group]});
    owners.insert(owners.end(), sizes[group], group);
  }
  const Temporary table = target.upload(DType::kInt64, {sizes.size(), 2}, parts);
  const int64_t rows = std::ssize(owners);
  Guarded x = aligned({rows, depth}, {0, 1}), y = aligned({rows, columns}, {0, 1});
  Guarded weights = aligned({sizes.size(), depth, columns}, flip() ? Dims{0, 1, 2} : Dims{0, 2, 1});
  Guarded products = output(y.shape, 2), sums = output(weights.shape, 3);
  multiply_groups(target, {table, most}, x, weights, products);
  sum_within_groups(target, {table, most}, x, y, sums);
  each_index({rows, depth, columns}, [&](const Dims& i) {
    const Dims weight = with(i, 0, owners[i[0]]);
    products[{i[0], i[2]}] += x[{i[0], i[1]}] * weights[weight];
    sums[weight] += x[{i[0], i[1]}] * y[{i[0], i[2]}];
  });
  expect(products);
  expect(sums);
}

INSTANTIATE_TEST_SUITE_P(Seed, Products, testing::Range(0, 4));

// A parameter is a candidate's number. Each kind of loader meets each candidate that the device has.
class Candidates : public Products {
 protected:
  void SetUp() override {
    const Capabilities& device = target.capabilities();
    if (name.starts_with("cpu") != device.cpu_style()) GTEST_SKIP() << "for the other style";
    dtype = name.starts_with("units") ? DType::kBFloat16 : DType::kFloat32;
    if (!name.starts_with("units")) return;
    if (device.matrix_units == MatrixUnits::kNone) GTEST_SKIP() << "there are no matrix units";
    ASSERT_EQ(usable_matrix_units(target, dtype), device.matrix_units);
    if (name.ends_with("deep") && !shape_of(device.matrix_units).copies_ahead) GTEST_SKIP() << "it has two stages";
  }

  void TearDown() override {
    if (!IsSkipped()) {
      EXPECT_GT(preference.times_taken(), 0) << name << " never ran";
    }
  }

  std::string_view name = gemm::candidate_names().at(GetParam());
  Preference preference{{.candidate = name, .splits = GetParam() % 2 + 1}};
  bool few_rows = name.ends_with("few_rows");
  // One tile and part of another.
  int64_t rows = few_rows ? draw(2, 4) : 136, columns = 144;
};

TEST_P(Candidates, Vectors) {
  // With the seed, the two inputs lie the other way.
  const bool flipped = (GetParam() + GTEST_FLAG_GET(random_seed)) % 2 == 1;
  const int64_t depth = 264;  // enough to split
  const Dims plain{0, 1, 2}, transposed{0, 2, 1};
  check_matmul(aligned({1, rows, depth}, flipped ? transposed : plain),
               aligned({1, depth, columns}, flipped ? transposed : plain), {1, rows, columns},
               {.alpha = 2, .beta = -1});
}

TEST_P(Candidates, MixedLoaders) {
  if (!name.starts_with("units")) GTEST_SKIP() << "only matrix units lay slabs out by their loader";
  const Dims plain{0, 1, 2}, transposed{0, 2, 1};
  check_matmul(aligned({1, rows, 104}, transposed), aligned({1, 104, columns}, plain), {1, rows, columns});
  check_matmul(aligned({1, rows, 104}, plain), aligned({1, 104, columns}, transposed), {1, rows, columns});
  check_matmul(aligned({1, rows + 1, 75}, plain), aligned({1, 75, columns + 1}, plain), {1, rows + 1, columns + 1});
}

TEST_P(Candidates, HalfVectors) {
  if (!name.starts_with("units")) GTEST_SKIP() << "only matrix units have vectors of eight";
  if (name.ends_with("deep")) GTEST_SKIP() << "halves go through registers";
  const Dims plain{0, 1, 2}, first{0, 1, 2, 3};
  check_matmul(aligned({1, rows + 4, 100}, plain), aligned({1, 100, columns + 4}, plain), {1, rows + 4, columns + 4});
  // Some vectors have a half in each of two images.
  const Dims image{5, 72, 6, 6};
  check_convolution({.window = {WindowAxis{}, WindowAxis{}}}, aligned(image, first), aligned({72, 72, 1, 1}, first),
                    aligned(image, first));
}

TEST_P(Candidates, Convolution) {
  if (few_rows) GTEST_SKIP() << "it takes no padding";
  const WindowAxis along{.taps = 3, .stride = 2, .origin = -1};
  const Convolution form{.window = {along, along}};
  const Dims order = (GetParam() + GTEST_FLAG_GET(random_seed)) / 2 % 2 == 0 ? Dims{0, 1, 2, 3} : Dims{0, 2, 3, 1};
  const Dims image{2, 16, 9, 14};
  check_convolution(form, aligned(image, order), aligned({24, 16, 3, 3}, {0, 1, 2, 3}),
                    aligned(windowed(form.window, image, 24), order));
}

TEST_P(Candidates, QuantizedWeights) {
  if (name.ends_with("deep")) GTEST_SKIP() << "weights that are scaled go through registers";
  check_quantized(aligned({few_rows ? rows : 40, 272}, {0, 1}), columns, 48, GetParam() % 2 == 0 ? 4 : 8);
}

TEST_P(Candidates, Levels) {
  if (few_rows || name.starts_with("cpu")) GTEST_SKIP() << "only tiles take levels";
  // Without padding, slabs may be copied ahead.
  const WindowAxis along{.taps = 3, .stride = 2, .origin = -1};
  check_packed({along, along}, {2, 32, 9, 14}, 40, DType::kInt8);
  check_packed({WindowAxis{}, WindowAxis{}}, {1, 272, 8, 17}, 24, DType::kInt8);
}

INSTANTIATE_TEST_SUITE_P(Each, Candidates, testing::Range(0, static_cast<int>(gemm::candidate_names().size())),
                         [](const auto& each) { return std::string(gemm::candidate_names().at(each.param)); });

}  // namespace
}  // namespace paddle_opencl::compute
