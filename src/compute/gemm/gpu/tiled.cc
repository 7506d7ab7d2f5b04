// The GPU's product by tiles: which loaders a problem takes, and what a tile costs.

#include <bit>
#include <cmath>

#include "compute/core/program.h"
#include "compute/gemm/gpu/cost.h"
#include "compute/gemm/gpu/fma.cl.h"
#include "compute/gemm/gpu/geometry.h"
#include "compute/gemm/gpu/loader.cl.h"
#include "compute/gemm/gpu/matrix_units.cl.h"
#include "compute/gemm/gpu/phases.cl.h"
#include "compute/gemm/gpu/tiled.cl.h"
#include "compute/gemm/gpu/work_tile.cl.h"
#include "compute/units/units.h"

namespace paddle_opencl::compute::gemm {
namespace {

constexpr int64_t kChunk = 64;  // terms that are tabulated at a time
// A work-item adds its terms one by one. Splitting a longer sum keeps it accurate, and is cheap beside a small result.
constexpr int64_t kLongSum = 1024;
// That a work-item with 8x8 sums makes for a slab. More would crowd out its multiply-adds, and spill on Intel.
constexpr int kMostFetches = 12;
// The same on matrix units, for a work-item with twice as many sums.
constexpr int kMostUnitsFetches = 8;
constexpr int kUnitsWidth = 8;  // of a vector of 16-bit floats
// Of local memory. NVIDIA's driver adds a few to each kernel's.
constexpr int64_t kReservedBytes = 64;

// In the unit of cost.h, from the instructions that the vendors' compilers make.
constexpr double kElementCost = 4;  // on its way through the cache to local memory
constexpr double kFetchCost = 8;    // of an element or a vector, and as much again to test its place
constexpr double kLocalReadCost = 2;
constexpr double kStoreCost = 12;
constexpr double kStartCost = 400;
// Matrix units do 2 to 16 times a core's plain multiply-adds, and their operands are half as wide and stay undecoded.
constexpr double kUnitsSpeedup = 8;
constexpr double kUnitsOperandSaving = 4;
// The share of its time for which a group waits for memory, if one slab is under way.
constexpr double kUnitsWait = 0.25;

struct Loader {
  bool along_k = false;  // or else neighbouring work-items load neighbouring lines: rows of a, or columns of b
  int width = 1;
  bool padded = false;
  bool halves = false;  // whether a vector is fetched in two, as those of an image with 196 pixels must be
  friend auto operator<=>(const Loader&, const Loader&) = default;
};

// How many elements of memory are fetched for each that is used, going along a range: 1 to 8.
double waste(const Range& range, int operand) {
  constexpr double kSector = 8;
  if (const int64_t run = range.run(operand); run > 1) return std::max(kSector / static_cast<double>(run), 1.0);
  for (int i = 0; i < range.rank; ++i) {
    if (range.size[i] == 1) continue;
    return std::clamp(
        std::max(static_cast<double>(std::abs(range.stride[operand][i])), kSector / static_cast<double>(range.size[i])),
        1.0, kSector);
  }
  return kSector;
}

Loader loader_for(const Problem& problem, int operand, int width) {
  const bool padded = problem.padded(operand);
  if (has_vectors(problem, operand, problem.k, width)) return {true, width, padded};
  if (operand == kB && problem.extras.quantized != nullptr) return {true, 1};
  if (has_vectors(problem, operand, problem.lines(operand), width)) return {false, width, padded};
  if (width == kUnitsWidth && !padded) {
    if (has_vectors(problem, operand, problem.k, width / 2)) return {.along_k = true, .width = width, .halves = true};
    if (has_vectors(problem, operand, problem.lines(operand), width / 2)) return {.width = width, .halves = true};
  }
  return {waste(problem.k, operand) < waste(problem.lines(operand), operand), 1, padded};
}

// Whether offsets along k come from a table, because they are not multiples of one step.
bool is_tabulated(const Problem& problem) {
  return problem.k.rank > 1 || problem.extras.padding != nullptr || problem.extras.quantized != nullptr;
}

// How slabs get from memory to the multiplier.
struct Pipeline {
  MatrixUnits units;
  std::array<Loader, 2> loaders;
  bool copies_ahead = false;
  int stages = 2;
  bool of_words = false;
  friend auto operator<=>(const Pipeline&, const Pipeline&) = default;

  int64_t slab_bytes(const Tile& tile, DType math) const {
    if (units == MatrixUnits::kNone) return (tile.m + tile.n + 8L) * tile.k * size_of(math);
    const UnitShape& shape = shape_of(units);
    const auto bytes = [&](const Loader& loader, int lines) {
      const bool across = shape.transposes && !loader.along_k && loader.width > 1;
      return across ? shape.slab_bytes(tile.k, lines) : shape.slab_bytes(lines, of_words ? 2 * tile.k : tile.k);
    };
    return bytes(loaders[kA], tile.m) + bytes(loaders[kB], tile.n);
  }

  // As many as fit the memory of the slabs.
  int64_t strip_rows(const Tile& tile, DType math) const {
    const int64_t room = stages * slab_bytes(tile, math) / ((tile.n + 4L) * size_of(math));
    return std::min<int64_t>(tile.m, static_cast<int64_t>(std::bit_floor<uint64_t>(room)));
  }
};

int64_t table_bytes(const Tile& tile, int64_t index_size) { return 3 * (tile.m + tile.n + 2 * kChunk) * index_size; }

Pipeline pipeline_for(const Capabilities& device, const Problem& problem, const Tile& tile, MatrixUnits units,
                      bool small_indices) {
  const Words* words = problem.extras.words;
  const int width = units == MatrixUnits::kNone || words != nullptr ? 4 : kUnitsWidth;
  Pipeline pipeline{.units = units,
                    .loaders = {loader_for(problem, kA, width), loader_for(problem, kB, width)},
                    .of_words = words != nullptr};
  const auto is_whole = [](const Loader& loader) { return loader.width > 1 && !loader.halves; };
  const bool pads_with_zeros = words == nullptr || words->padding == 0 || problem.extras.padding == nullptr;
  pipeline.copies_ahead = units != MatrixUnits::kNone && pads_with_zeros && shape_of(units).copies_ahead &&
                          problem.extras.quantized == nullptr && std::ranges::all_of(pipeline.loaders, is_whole);
  if (pipeline.copies_ahead) {
    // The tables reach one chunk ahead.
    const int64_t room = device.local_memory - table_bytes(tile, small_indices ? 4 : 8) - kReservedBytes;
    pipeline.stages = static_cast<int>(
        std::clamp<int64_t>(room / pipeline.slab_bytes(tile, DType::kFloat32), 2, kChunk / tile.k + 1));
  }
  return pipeline;
}

struct Variant {
  Preamble preamble;
  Tile tile;
  Pipeline pipeline;
  bool tabulated;
  bool phased;
  bool ragged;
  friend auto operator<=>(const Variant&, const Variant&) = default;

  std::string loader_source(int operand) const {
    const Loader& loader = pipeline.loaders.at(operand);
    return fmt::format(
        "#define OPERAND {}\n#define ALONG_K {:d}\n#define WIDTH {}\n#define PADDED {:d}\n#define HALVES {:d}\n{}",
        operand == kA ? "a" : "b", loader.along_k, loader.width, loader.padded, loader.halves, source::loader);
  }

  std::string multiplier_source() const {
    if (pipeline.units == MatrixUnits::kNone) return std::string(source::fma);
    return fmt::format("{}{}", units_source(pipeline.units, pipeline.of_words ? DType::kInt8 : preamble.input),
                       source::matrix_units);
  }

  Source source() const {
    const auto& [a, b] = pipeline.loaders;
    const std::string name =
        fmt::format("{}{}", a.padded || b.padded ? "convolution" : "gemm", preamble.dots ? "_int8" : "");
    const std::string macros =
        definitions(std::to_array<Macro>({{"TILE_M", tile.m},
                                          {"TILE_N", tile.n},
                                          {"TILE_K", tile.k},
                                          {"ITEM_M", tile.item_m},
                                          {"ITEM_N", tile.item_n},
                                          {"STAGES", pipeline.stages},
                                          {"COPIES_AHEAD", pipeline.copies_ahead},
                                          {"STRIP", pipeline.strip_rows(tile, preamble.config.math)},
                                          {"A_ALONG_K", a.along_k},
                                          {"B_ALONG_K", b.along_k},
                                          {"A_WIDTH", a.width},
                                          {"B_WIDTH", b.width},
                                          {"A_PADDED", a.padded},
                                          {"OF_WORDS", pipeline.of_words},
                                          {"TABULATED", tabulated},
                                          {"PHASED", phased},
                                          {"IS_RAGGED", ragged},
                                          {"CHUNK", kChunk}}));
    return {.kernel_name = name,
            .text = fmt::format("{}#define NAME {}\n{}{}{}{}{}{}{}", preamble.source(), name, macros, source::work_tile,
                                phased ? source::phases : "", multiplier_source(), loader_source(kA), loader_source(kB),
                                source::tiled)};
  }
};

// Whether its registers hold a work-item's sums and what it fetches.
bool fits_registers(const Problem& problem, const Tile& tile, const Pipeline& pipeline) {
  const int sums = tile.item_m * tile.item_n;
  const int fetches =
      (tile.m / pipeline.loaders[kA].width + tile.n / pipeline.loaders[kB].width) * tile.k / tile.group();
  if (pipeline.units != MatrixUnits::kNone) return sums <= 64 || fetches <= kMostUnitsFetches;
  // A sum of eight bytes takes two registers.
  const int64_t longest = size_of(math_type(problem.a.dtype)) == 8 ? 4 : 8;
  return std::max(tile.item_m, tile.item_n) <= longest && (sums < 64 || fetches <= kMostFetches);
}

GroupWork work_of(const Tile& tile, const Pipeline& pipeline) {
  const bool on_units = pipeline.units != MatrixUnits::kNone;
  const double saving = on_units ? kUnitsOperandSaving : 1;
  const auto load_cost = [&](int operand) {
    const Loader& loader = pipeline.loaders.at(operand);
    return kElementCost / saving + kFetchCost * (loader.padded || loader.halves ? 2 : 1) / loader.width;
  };
  // For each term, a work-item reads a line of each slab and multiplies them.
  const int sums = tile.item_m * tile.item_n;
  const double multiplying = tile.group() * (sums / (on_units ? kUnitsSpeedup : 1) +
                                             kLocalReadCost * (tile.item_m + tile.item_n) / (saving * saving));
  const double waiting = on_units ? kUnitsWait / (pipeline.stages - 1) : 0;
  const double halves = on_units && pipeline.of_words ? 2 : 1;
  return {.items = tile.group() * std::sqrt(sums / 16.0),
          .fixed = tile.group() * kStartCost + tile.m * tile.n * kStoreCost,
          .per_term = (halves * multiplying + tile.m * load_cost(kA) + tile.n * load_cost(kB)) * (1 + waiting)};
}

template <bool kUnits>
MatrixUnits units_of(const Capabilities& device) {
  return kUnits ? device.matrix_units : MatrixUnits::kNone;
}

template <bool kUnits>
Plans plan_tiles(const Capabilities& device, const Problem& problem, const Tile& candidate) {
  // On matrix units a word takes the place of two terms.
  const bool on_int8_units = kUnits && problem.extras.words != nullptr;
  Tile tile = candidate;
  if (on_int8_units) tile.k /= 2;
  if (on_int8_units && !(has_vectors(problem, kA, problem.k, 4) && has_vectors(problem, kB, problem.k, 4))) return {};
  if (device.cpu_style() || tile.group() > std::min(device.work_group, device.tuning.group)) return {};
  if (kUnits && problem.has_few_rows()) return {};
  const int64_t least = problem.k.count / std::max(kLongSum, 16 * std::min(problem.m.count, problem.n.count));
  const bool small_indices = has_small_indices(device, problem, least + 1);
  const Pipeline pipeline = pipeline_for(device, problem, tile, units_of<kUnits>(device), small_indices);
  const int64_t local_bytes =
      pipeline.stages * pipeline.slab_bytes(tile, problem.math()) + table_bytes(tile, small_indices ? 4 : 8);
  if (local_bytes > device.local_memory || !fits_registers(problem, tile, pipeline)) return {};
  // Slabs of one fragment serve only to have more stages.
  if (kUnits && candidate.k == 16 && pipeline.stages == 2) return {};
  return with_splits(device, problem, {.tile = tile, .share_m = tile.m, .share_n = tile.n}, work_of(tile, pipeline),
                     least, tile.k);
}

template <bool kUnits>
Variant variant_of(const Capabilities& device, const Problem& problem, const Plan& plan) {
  const Preamble preamble(device, problem, plan, plan.tile.group());
  return {.preamble = preamble,
          .tile = plan.tile,
          .pipeline = pipeline_for(device, problem, plan.tile, units_of<kUnits>(device), preamble.config.index32),
          .tabulated = is_tabulated(problem),
          .phased = !problem.phases.empty(),
          .ragged = problem.ragged.range != NOT_RAGGED};
}

// The place of a quantised weight is the offset of its scale.
Problem with_scales_as_places(Problem problem) {
  const Quantized& weights = *problem.extras.quantized;
  const int64_t per_byte = 8 / weights.bits;
  const auto cut = [](Range& range, int64_t inner) {
    range.rank = 2;
    range.size = {inner, ceil_div(range.count, inner)};
    for (auto& strides : range.stride) strides[1] = strides[0] * inner;
  };
  cut(problem.n, per_byte);
  cut(problem.k, weights.group);
  problem.n.stride[kB] = {0, weights.depth()};
  problem.n.stride[kPlace] = {1, per_byte};
  problem.k.stride[kPlace] = {0, weights.columns()};
  return problem;
}

template <bool kUnits>
Kernel& kernel(const Target& target, const Problem& problem, const Plan& plan) {
  return target.kernel(variant_of<kUnits>(target.capabilities(), problem, plan));
}

template <bool kUnits>
void launch(const Target& target, const Problem& problem, const Plan& plan, const View& result) {
  const Variant variant = variant_of<kUnits>(target.capabilities(), problem, plan);
  Arguments arguments;
  if (problem.extras.quantized != nullptr) {
    add_product(arguments, variant.preamble, with_scales_as_places(problem), plan, result);
  } else {
    add_product(arguments, variant.preamble, problem, plan, result);
  }
  if (variant.phased) add_phases(arguments, variant.preamble, problem, plan);
  add_parts(arguments, problem);
  target.launch(variant,
                {.groups = plan.groups(problem),
                 .group_size = plan.tile.group(),
                 .work = problem.multiply_adds(),
                 .bytes = bytes_of(problem, result)},
                arguments);
}

}  // namespace

const Method kTiles{.plans = plan_tiles<false>, .kernel = kernel<false>, .launch = launch<false>};
const Method kMatrixUnits{.plans = plan_tiles<true>, .kernel = kernel<true>, .launch = launch<true>};

}  // namespace paddle_opencl::compute::gemm
