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
// Thinner matrices would leave most of a square tile empty. A GPU takes them, such as an image's colours, in long ones.
constexpr int64_t kLeastSide = 4;
constexpr int64_t kLongTile = 256;

using Tile = std::array<int64_t, 2>;

std::optional<Tile> tile_for(const Capabilities& device, int64_t size0, int64_t size1) {
  if (std::min(size0, size1) >= kLeastSide)
    return device.cpu_style() ? Tile{kCpuTile, kCpuTile} : Tile{kGpuTile, kGpuTile};
  if (device.cpu_style() || std::max(size0, size1) < kLongTile) return std::nullopt;
  return Tile{std::min(size0, kLongTile), std::min(size1, kLongTile)};
}

// Elements narrower than a word travel in fours, if all of an operand's are aligned. It is contiguous along `along`.
int64_t run_of(const Capabilities& device, const Axes& axes, const Tile& tile, int along, int operand,
               const View& view) {
  if (device.cpu_style() || size_of(view.dtype) >= 4 || tile != Tile{kGpuTile, kGpuTile}) return 1;
  int64_t starts = view.element_offset() | axes[along].size;
  for (int i = 0; i < axes.size(); ++i) starts |= i == along ? 0 : axes[i].strides[operand];
  return starts % 4 == 0 ? 4 : 1;
}

struct TransposeVariant {
  KernelConfig config;
  Tile tile;
  Tile runs;  // of elements that a GPU's work-item writes and reads at a time
  friend auto operator<=>(const TransposeVariant&, const TransposeVariant&) = default;

  Source source() const {
    return {.kernel_name = "transpose_tiles",
            .text = fmt::format("{}#define SIDE_0 {}\n#define SIDE_1 {}\n#define RUN_0 {}\n#define RUN_1 {}\n{}{}",
                                prelude(config), tile[0], tile[1], runs[0], runs[1], source::transpose_params,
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
  if (read_along == axes.end() || read_along == axes.begin() || axes[0].strides[kTo] != 1 || overlap(from, to)) {
    return false;
  }
  std::swap(axes[1], *read_along);
  const std::optional<Tile> tile = tile_for(target.capabilities(), axes[0].size, axes[1].size);
  if (!tile) return false;

  const KernelConfig config =
      config_for(target.capabilities(), to.dtype, std::max(largest_index(from), largest_index(to)));
  const int64_t matrices = to.size() / (axes[0].size * axes[1].size);
  const int64_t tiles = matrices * ceil_div(axes[0].size, tile->at(0)) * ceil_div(axes[1].size, tile->at(1));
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
  const Tile runs{run_of(target.capabilities(), axes, *tile, 0, kTo, to),
                  run_of(target.capabilities(), axes, *tile, 1, kFrom, from)};
  target.launch(TransposeVariant{config, *tile, runs}, {.groups = ceil_div(tiles, share), .group_size = config.group},
                Arguments().read(from.range()).write(to.range()).add(params));
  return true;
}

}  // namespace paddle_opencl::compute
