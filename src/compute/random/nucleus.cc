#include "compute/random/nucleus.h"

#include "compute/core/program.h"
#include "compute/core/sub_group.h"
#include "compute/map/map.h"
#include "compute/random/nucleus.cl.h"
#include "compute/scan/scan.h"
#include "compute/sort/gpu/sort.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kTile = 2048;

// Whether a few long rows would leave most of a GPU's cores idle.
bool sorts_tiles(const Capabilities& device, const View& probabilities) {
  const int64_t rows = probabilities.shape[0];
  return gpu::can_sort(device) && math_type(probabilities.dtype) == DType::kFloat32 &&
         probabilities.shape[1] > 2 * kTile && (rows == 1 || 2 * rows <= device.compute_units);
}

// Each is [the tiles of all rows, kTile].
struct Tiles {
  Temporary values, sums, positions;
};

Tiles sorted_tiles(const Target& target, const View& probabilities) {
  const int64_t length = probabilities.shape[1];
  const Dims rows{probabilities.shape[0], round_up(length, kTile)}, shape{product(rows) / kTile, kTile};
  const Temporary padded = target.temporary(DType::kFloat32, rows);
  // What is no probability counts as none, and the padding comes after even that.
  map(target,
      "table all, long i, long length => p = element(all, min(i, length - 1)); "
      "where(mask(i < length), where(p > 0, p, 0), -1)",
      {Operand::indexed(probabilities.sliced(1, 0, 1), length * size_of(probabilities.dtype)),
       Operand::index_along(rows, 1), length},
      {padded}, DType::kFloat32);
  const Tiles tiles{.values = target.temporary(DType::kFloat32, shape),
                    .sums = target.temporary(DType::kFloat32, shape),
                    .positions = target.temporary(DType::kInt64, shape)};
  gpu::sort_values(target, padded.reshaped(shape), true, tiles.values, tiles.positions);
  running_sum(target, {}, tiles.values.unsqueezed(2), tiles.sums.unsqueezed(2));
  return tiles;
}

}  // namespace

void draw_from_nucleus(const Target& target, const Nucleus& nucleus, const View& probabilities, const View& places) {
  if (places.empty()) return;
  if (probabilities.shape[1] >> 30 != 0) fail(ErrorKind::kUnsupported, "cannot draw from 2^30 probabilities or more");
  const KernelConfig config = config_for(target.capabilities(), math_type(probabilities.dtype));
  const Temporary settings = target.temporary(config.math, {places.size(), 3});
  map(target, "ulong seed, ulong offset, ulong i, mass, least => 1 - random_uniform(seed, offset, i), mass, least",
      {nucleus.seed, nucleus.offset, nucleus.seed.is_tensor() ? Operand(0) : Operand::index_along(places.shape, 0),
       nucleus.mass, nucleus.least},
      {settings.sliced(1, 0, 1), settings.sliced(1, 1, 1), settings.sliced(1, 2, 1)}, config.math);
  const bool sorts = sorts_tiles(target.capabilities(), probabilities);
  const Temporary given{probabilities, nullptr};
  const Tiles tiles = sorts ? sorted_tiles(target, probabilities) : Tiles{given, settings, settings};
  Arguments arguments;
  for (const View& each : {View(tiles.values), View(settings)}) arguments.read(each.range()).add(each.element_offset());
  arguments.write(places.range()).add(places.element_offset());
  for (const View& each : {tiles.sums, tiles.positions}) arguments.read(each.range()).add(each.element_offset());
  arguments.add(tiles.values.size() / places.size()).add<int64_t>(nucleus.whole_last ? 1 : 0);
  // A pass is a step of the bisection, and reads a dozen numbers of a sorted tile.
  const int64_t passes = int64_t{8 * size_of(config.math) + 3} * (nucleus.whole_last ? 2 : 1);
  const int64_t reads = passes * (sorts ? 12 * tiles.values.shape[0] : probabilities.size());
  target.launch(Program{.kernel = "draw_from_nucleus",
                        .texts = {&source::nucleus},
                        .config = config,
                        .input = tiles.values.dtype,
                        .output = tiles.values.dtype,
                        .macros = {{"SORTED_TILES", sorts ? kTile : 0}},
                        .sub_groups = usable_sub_groups(target)},
                {.groups = places.size(),
                 .group_size = config.group,
                 .work = 2 * reads * kWorkPerElement,
                 .bytes = reads * size_of(tiles.values.dtype)},
                arguments);
}

}  // namespace paddle_opencl::compute
