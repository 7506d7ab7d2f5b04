// The GPU's product by tiles: which loaders a problem takes, and what a tile costs.

#include <bit>
#include <cmath>

#include "compute/gemm/gpu/cost.h"
#include "compute/gemm/gpu/fma.cl.h"
#include "compute/gemm/gpu/geometry.h"
#include "compute/gemm/gpu/loader.cl.h"
#include "compute/gemm/gpu/matrix_units.cl.h"
#include "compute/gemm/gpu/phases.cl.h"
#include "compute/gemm/gpu/tiled.cl.h"
#include "compute/gemm/gpu/units_nvidia.cl.h"
#include "compute/gemm/gpu/units_plain.cl.h"
#include "compute/gemm/gpu/work_tile.cl.h"

namespace paddle_opencl::compute::gemm {
namespace {

constexpr int64_t kChunk = 64;  // terms that are tabulated at a time
// A work-item adds its terms one by one. Splitting a longer sum keeps it accurate, and is cheap beside a small result.
constexpr int64_t kLongSum = 1024;
// That a work-item with 8x8 sums makes for a slab. More would crowd out its multiply-adds, and spill on Intel.
constexpr int kMostFetches = 12;

// In the unit of cost.h, from the instructions that the vendors' compilers make.
constexpr double kElementCost = 4;  // on its way through the cache to local memory
constexpr double kFetchCost = 8;    // of an element or a vector, and as much again to test its place
constexpr double kLocalReadCost = 2;
constexpr double kStoreCost = 12;
constexpr double kStartCost = 400;
constexpr double kUnitsSpeedup = 4;

enum class Multiplier : uint8_t { kFma, kPlainUnits, kNvidiaUnits };

struct Loader {
  bool along_k = false;  // or else neighbouring work-items load neighbouring lines: rows of a, or columns of b
  int width = 1;
  bool padded = false;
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
  return {waste(problem.k, operand) < waste(problem.lines(operand), operand), 1, padded};
}

// Whether offsets along k come from a table, because they are not multiples of one step.
bool is_tabulated(const Problem& problem) {
  return problem.k.rank > 1 || problem.extras.padding != nullptr || problem.extras.quantized != nullptr;
}

int64_t slab_bytes(const Tile& tile, bool units, DType math) {
  return units ? (tile.m + tile.n) * (tile.k + 8) * 2 : (tile.m + tile.n + 8) * tile.k * size_of(math);
}

// As many as fit the memory of two slabs.
int64_t strip_rows(const Tile& tile, bool units, DType math) {
  const int64_t room = 2 * slab_bytes(tile, units, math) / ((tile.n + 4) * size_of(math));
  return std::min<int64_t>(tile.m, static_cast<int64_t>(std::bit_floor<uint64_t>(room)));
}

int64_t local_bytes(const Problem& problem, const Tile& tile, bool units, int64_t index_size) {
  return 2 * slab_bytes(tile, units, math_type(problem.c.dtype)) + 3 * (tile.m + tile.n + 2 * kChunk) * index_size;
}

struct Variant {
  Preamble preamble;
  Tile tile;
  Multiplier multiplier;
  std::array<Loader, 2> loaders;
  bool tabulated;
  bool phased;
  friend auto operator<=>(const Variant&, const Variant&) = default;

  std::string loader_source(int operand) const {
    const Loader& loader = loaders.at(operand);
    return fmt::format("#define OPERAND {}\n#define ALONG_K {:d}\n#define WIDTH {}\n#define PADDED {:d}\n{}",
                       operand == kA ? "a" : "b", loader.along_k, loader.width, loader.padded, source::loader);
  }

  std::string multiplier_source() const {
    if (multiplier == Multiplier::kFma) return std::string(source::fma);
    return fmt::format("#define BFLOAT16 {:d}\n{}{}", preamble.input == DType::kBFloat16,
                       multiplier == Multiplier::kNvidiaUnits ? source::units_nvidia : source::units_plain,
                       source::matrix_units);
  }

  Source source() const {
    const bool pads_a = loaders[kA].padded;
    const std::string name = pads_a || loaders[kB].padded ? "convolution" : "gemm";
    const std::string macros = fmt::format(
        "#define NAME {}\n#define TILE_M {}\n#define TILE_N {}\n#define TILE_K {}\n#define ITEM_M {}\n#define ITEM_N "
        "{}\n"
        "#define STRIP {}\n#define A_ALONG_K {:d}\n#define B_ALONG_K {:d}\n#define TABULATED {:d}\n#define PHASED "
        "{:d}\n"
        "#define A_PADDED {:d}\n#define CHUNK {}\n",
        name, tile.m, tile.n, tile.k, tile.item_m, tile.item_n,
        strip_rows(tile, multiplier != Multiplier::kFma, preamble.config.math), loaders[kA].along_k,
        loaders[kB].along_k, tabulated, phased, pads_a, kChunk);
    return {.kernel_name = name,
            .text = fmt::format("{}{}{}{}{}{}{}{}", preamble.source(), macros, source::work_tile,
                                phased ? source::phases : "", multiplier_source(), loader_source(kA), loader_source(kB),
                                source::tiled)};
  }
};

template <bool kUnits>
constexpr int kVectorWidth = kUnits ? 8 : 4;

template <bool kUnits>
Plans plan_tiles(const Capabilities& device, const Problem& problem, const Tile& tile) {
  if (device.cpu_style() || tile.group() > std::min(device.work_group, device.tuning.group)) return {};
  const DType input = problem.a.dtype;
  if (kUnits && (device.tuning.matrix_units == 0 || !is_float(input) || size_of(input) != 2 ||
                 problem.extras.quantized != nullptr)) {
    return {};
  }
  // A sum of eight bytes takes two registers.
  const int64_t longest = size_of(math_type(input)) == 8 ? 4 : device.tuning.gemm_results;
  const int64_t least = problem.k.count / std::max(kLongSum, 16 * std::min(problem.m.count, problem.n.count));
  if (!kUnits && std::max(tile.item_m, tile.item_n) > longest) return {};
  if (local_bytes(problem, tile, kUnits, has_small_indices(device, problem, least + 1) ? 4 : 8) > device.local_memory) {
    return {};
  }

  const std::array loaders{loader_for(problem, kA, kVectorWidth<kUnits>),
                           loader_for(problem, kB, kVectorWidth<kUnits>)};
  const int fetches = (tile.m / loaders[kA].width + tile.n / loaders[kB].width) * tile.k / tile.group();
  if (!kUnits && tile.item_m * tile.item_n >= 64 && fetches > kMostFetches) return {};
  const auto load_cost = [&](int operand) {
    const Loader& loader = loaders.at(operand);
    return kElementCost + kFetchCost * (loader.padded ? 2 : 1) / loader.width;
  };
  // For each term, a work-item reads a line of each slab and multiplies them.
  const int sums = tile.item_m * tile.item_n;
  const double multiplying = tile.group() * (sums + kLocalReadCost * (tile.item_m + tile.item_n));
  const GroupWork work{
      .items = tile.group() * std::sqrt(sums / 16.0),
      .fixed = tile.group() * kStartCost + tile.m * tile.n * kStoreCost,
      .per_term = multiplying / (kUnits ? kUnitsSpeedup : 1) + tile.m * load_cost(kA) + tile.n * load_cost(kB)};
  return with_splits(device, problem, {.tile = tile, .share_m = tile.m, .share_n = tile.n}, work, least, tile.k);
}

template <bool kUnits>
Variant variant_of(const Capabilities& device, const Problem& problem, const Plan& plan) {
  const Multiplier units = device.tensor_cores ? Multiplier::kNvidiaUnits : Multiplier::kPlainUnits;
  return {.preamble = Preamble(device, problem, plan, plan.tile.group()),
          .tile = plan.tile,
          .multiplier = kUnits ? units : Multiplier::kFma,
          .loaders = {loader_for(problem, kA, kVectorWidth<kUnits>), loader_for(problem, kB, kVectorWidth<kUnits>)},
          .tabulated = is_tabulated(problem),
          .phased = !problem.phases.empty()};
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
  target.launch(variant,
                {.groups = plan.groups(problem), .group_size = plan.tile.group(), .work = problem.multiply_adds()},
                arguments);
}

}  // namespace

const Method kTiles{.plans = plan_tiles<false>, .kernel = kernel<false>, .launch = launch<false>};
const Method kMatrixUnits{.plans = plan_tiles<true>, .kernel = kernel<true>, .launch = launch<true>};

}  // namespace paddle_opencl::compute::gemm
