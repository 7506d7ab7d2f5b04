#include "compute/gemm/packed.h"

#include "compute/copy/copy.h"
#include "compute/core/claims.h"
#include "compute/gemm/cpu/packed.cl.h"
#include "compute/gemm/cpu/panel_step.cl.h"
#include "compute/gemm/cpu/panel_tile.cl.h"
#include "compute/gemm/cpu/problem.cl.h"
#include "compute/gemm/cpu/ranges.h"
#include "compute/gemm/multiply.h"

namespace paddle_opencl::compute {
namespace {

using namespace gemm;

// Weights beyond a core's cache come from further away, so each panel should serve more rows.
constexpr int64_t kCachedWeights = 512 << 10;

int64_t most_vectors(const Capabilities& device) { return device.vector_width == 16 ? 4 : 3; }

// The axes of `a` from `first` up to `last`, in row-major order.
Range range_of(const View& a, int first, int last) {
  const Dims order = dense_strides({a.shape.begin() + first, a.shape.begin() + last});
  Axes axes;
  for (int axis = first; axis < last; ++axis) {
    axes.push_back({.size = a.shape[axis], .strides = {a.strides[axis], order[axis - first]}});
  }
  return make_range(axes, kB);
}

int64_t block_rows(const Capabilities& device, const Problem& problem, int64_t panels, int64_t tile) {
  const int64_t row_bytes = problem.k.count * 4;
  const int64_t least = row_bytes * problem.n.count > kCachedWeights ? 192 : 48;
  int64_t blocks = ceil_div(problem.m.count, std::max((device.tuning.rows_kib << 10) / row_bytes, least));
  while (blocks * panels * problem.batch.count < 4 * device.compute_units && problem.m.count >= blocks * 8 * tile)
    blocks *= 2;
  return round_up(ceil_div(problem.m.count, blocks), tile);
}

}  // namespace

int64_t panel_width(const Capabilities& device, int64_t columns) {
  if (!device.cpu_style()) return columns;
  const int64_t needed = ceil_div(columns, device.vector_width);
  // Narrow panels waste less on padding, but load more for each product.
  const auto cost = [&](int64_t vectors) { return round_up(needed, vectors) * (24 + 6 / vectors); };
  int64_t best = 1;
  for (int64_t vectors = 2; vectors <= most_vectors(device); ++vectors) {
    if (cost(vectors) <= cost(best)) best = vectors;
  }
  return best * device.vector_width;
}

// A tile's sums and one row of the panel fill the registers, of which wide vectors come with twice as many.
int panel_tile_rows(const Capabilities& device, int64_t width) {
  const int64_t vectors = width / device.vector_width;
  if (!device.cpu_style() || width % device.vector_width != 0 || vectors > most_vectors(device)) return 0;
  if (device.vector_width == 16) return vectors == 4 ? 6 : 8;
  return vectors == 1 ? 8 : static_cast<int>(12 / vectors);
}

HostTensor in_panels(const Capabilities& device, const HostTensor& transposed) {
  const int64_t columns = transposed.shape[1];
  const int64_t depth = transposed.shape[2];
  const int64_t width = panel_width(device, columns);
  HostTensor packed{.shape = {transposed.shape[0], ceil_div(columns, width), depth, width}};
  packed.values.resize(product(packed.shape));
  constexpr int64_t kSquare = 16;  // a cache line each way
  for (int64_t panel = 0; panel < packed.shape[0] * packed.shape[1]; ++panel) {
    const int64_t first = panel % packed.shape[1] * width;
    const float* from = &transposed.values[(panel / packed.shape[1] * columns + first) * depth];
    float* to = &packed.values[panel * depth * width];
    for (int64_t start = 0; start < depth; start += kSquare) {
      for (int64_t column = 0; column < std::min(width, columns - first); ++column) {
        for (int64_t k = start; k < std::min(start + kSquare, depth); ++k)
          to[k * width + column] = from[column * depth + k];
      }
    }
  }
  return packed;
}

bool takes_pairs(const Capabilities& device, int64_t runs, int64_t run) {
  return device.has_bfloat16_dots() && runs <= MOST_PACKED_RUNS && run % 2 == 0;
}

HostTensor in_pairs(const HostTensor& panels) {
  const int64_t depth = panels.shape[2], width = panels.shape[3], words = ceil_div(depth, 2);
  HostTensor pairs{.shape = {panels.shape[0], panels.shape[1], words, width, 2}};
  pairs.values.resize(product(pairs.shape));
  for (int64_t row = 0; row < std::ssize(panels.values) / width; ++row) {
    const int64_t k = row % depth;
    float* to = &pairs.values[(row / depth * words + k / 2) * width * 2 + k % 2];
    for (int64_t column = 0; column < width; ++column) to[2 * column] = panels.values[row * width + column];
  }
  return pairs;
}

void multiply_unpacked(const Target& target, const View& a, const View& panels, const View& c, const Epilogue& epilogue,
                       const gemm::Padding* padding) {
  require(panels.rank() == 4, "the packed weights {} do not fit; were they saved on another device?", panels.shape);
  const int row_axes = c.rank() - 1;
  Temporary matrices{panels.swapped(1, 2), nullptr};
  if (!matrices.dense()) matrices = cloned(target, matrices);
  Dims shape = a.shape;
  std::fill_n(shape.begin(), row_axes, 1);
  shape[0] = panels.shape[0];
  shape.push_back(panels.shape[1] * panels.shape[3]);
  View result = c;
  while (result.rank() <= a.rank()) result = result.unsqueezed(row_axes);
  Padding widened;
  if (padding != nullptr) widened = {padding->top_bits, padding->lift, padding->places.unsqueezed(a.rank())};
  multiply(target, a.unsqueezed(a.rank()), matrices.reshaped(shape).sliced(a.rank(), 0, c.shape.back()), result,
           {.padding = padding != nullptr ? &widened : nullptr,
            .padded = kA,
            .epilogue = epilogue.formula.empty() ? nullptr : &epilogue,
            .finished = &c});
}

void multiply_packed(const Target& target, const View& left, const View& right, const View& c,
                     const Epilogue& epilogue) {
  if (c.empty()) return;
  require(left.dtype == right.dtype, "x is {}, but the weights are {}; was the model fed another dtype?",
          info(left.dtype).name, info(right.dtype).name);
  const bool of_pairs = right.rank() == 5;
  const View a = of_pairs ? as_words(left) : left, panels = of_pairs ? as_words(right).at(4, 0) : right;
  const Capabilities& device = target.capabilities();
  const int row_axes = c.rank() - 1;
  const int batch_axes = panels.shape[0] > 1 || !c.dense() ? 1 : 0;
  const int64_t batch = batch_axes > 0 ? c.shape[0] : 1;
  const int64_t columns = c.shape.back();
  const int64_t width = panels.shape[3];
  const Problem problem{.batch = {.count = batch,
                                  .rank = 1,
                                  .size = {batch},
                                  .stride = {{{a.strides[0]}, {broadcast_stride(panels, 0, 4)}, {c.strides[0]}}}},
                        .m = range_of(a, batch_axes, row_axes),
                        .n = {.count = columns},
                        .k = range_of(a, row_axes, a.rank())};
  require(panels.rank() == 4 && panels.shape[1] == ceil_div(columns, width) && panels.shape[2] == problem.k.count,
          "{} does not fit the packed weights {}", a.shape, panels.shape);
  const int64_t run = problem.k.stride[kA][0] == 1 ? problem.k.size[0] : 1;

  const KernelConfig config = config_for_layer(target, c.dtype);
  const int tile = panel_tile_rows(device, width);
  if (tile == 0 || problem.k.count > MOST_PACKED_RUNS * run) {
    multiply_unpacked(target, left, right, c, epilogue);
    return;
  }
  const LayerProgram program{{.kernel = "multiply_packed",
                              .texts = {&source::claims_params, &source::claims, &source::gemm_params, &source::problem,
                                        &source::panel_tile, &source::panel_step, &source::packed},
                              .config = config,
                              .input = a.dtype,
                              .output = c.dtype,
                              .macros = {{"ROWS", tile},
                                         {"VECTORS", width / config.width},
                                         {"NARROW", columns % width != 0 && columns % width < config.width}}},
                             of_pairs ? DotForm::of_bfloat16(target) : DotForm{.terms = 1},
                             epilogue.variant(c)};
  const int64_t rows = block_rows(device, problem, panels.shape[1], tile);
  const int64_t tasks = problem.batch.count * ceil_div(problem.m.count, rows) * panels.shape[1];
  const int64_t cost = (c.size() + panels.shape[1] * width * 8) * (problem.k.count + 16) / 16;
  Arguments arguments;
  arguments.read(a.range()).read(panels.range()).write(c.range());
  arguments.add(PackedRanges{cpu_range(problem.batch), cpu_range(problem.m), cpu_range(problem.k)});
  arguments.add(GemmBases{a.element_offset(), panels.element_offset(), c.element_offset()});
  arguments.add(columns).add(rows).add(run);
  epilogue.add_arguments(arguments, config.math);
  const Grid grid = add_claims(arguments, tasks, claimants(device, tasks, cost));
  target.launch(program, grid, arguments);
}

}  // namespace paddle_opencl::compute
