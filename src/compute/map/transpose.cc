#include "compute/map/transpose.h"

#include "compute/core/axes.h"
#include "compute/core/config.h"
#include "compute/map/transpose.cl.h"
#include "compute/map/transpose_params.cl.h"

namespace paddle_opencl::compute {
namespace {

constexpr int kFrom = 0;
constexpr int kTo = 1;
constexpr int kCpuTile = 256;
constexpr int kGpuTile = 32;
// Thinner matrices would leave most of each tile empty.
constexpr int64_t kLeastSide = 4;

int tile_for(const KernelConfig& config) { return config.cpu_style() ? kCpuTile : kGpuTile; }

struct TransposeVariant {
  KernelConfig config;
  friend auto operator<=>(const TransposeVariant&, const TransposeVariant&) = default;

  Source source() const {
    return {.kernel_name = "transpose_tiles",
            .text = fmt::format("{}#define TILE {}\n{}{}", prelude(config), tile_for(config), source::transpose_params,
                                source::transpose)};
  }
};

static_assert(TRANSPOSE_RANK == kMaxRank);

}  // namespace

bool copy_in_tiles(const Target& target, const View& from, const View& to) {
  Axes axes;
  for (int axis = 0; axis < to.rank(); ++axis) {
    axes.push_back({.size = to.shape[axis], .strides = {from.strides[axis], to.strides[axis]}});
  }
  axes = simplified(axes, kTo);
  auto* read_along = std::ranges::find(axes, 1, [](const Axis& axis) { return axis.strides[kFrom]; });
  if (read_along == axes.end() || read_along == axes.begin() || axes[0].strides[kTo] != 1 ||
      std::min(read_along->size, axes[0].size) < kLeastSide || overlap(from, to)) {
    return false;
  }
  std::swap(axes[1], *read_along);

  const KernelConfig config =
      config_for(target.capabilities(), to.dtype, std::max(largest_index(from), largest_index(to)));
  const int64_t matrices = to.size() / (axes[0].size * axes[1].size);
  const int64_t tiles = matrices * ceil_div(axes[0].size, tile_for(config)) * ceil_div(axes[1].size, tile_for(config));
  const int64_t share = config.cpu_style() ? ceil_div(tiles, cpu_groups(target.capabilities(), 2 * to.size())) : 1;
  TransposeParams params{.from = from.element_offset(),
                         .to = to.element_offset(),
                         .tiles = tiles,
                         .share = share,
                         .rank = axes.size(),
                         .past_cache = outgrows_cache(to) ? 1 : 0};
  for (int i = 0; i < axes.size(); ++i) {
    params.axis[i] = {.size = axes[i].size, .from = axes[i].strides[kFrom], .to = axes[i].strides[kTo]};
  }
  target.launch(TransposeVariant{config}, {.groups = ceil_div(tiles, share), .group_size = config.group},
                Arguments().read(from.range()).write(to.range()).add(params));
  return true;
}

}  // namespace paddle_opencl::compute
