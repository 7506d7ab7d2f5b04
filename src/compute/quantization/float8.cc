#include "compute/quantization/float8.h"

#include "compute/core/blocks.h"
#include "compute/map/map.h"
#include "compute/quantization/levels.formula.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {
namespace {

// Calls `work(x, values, scales)` for each kind of block, with the axes [blocks, rows, blocks, columns].
template <class Work>
void each_kind(const ScaledBlocks& blocks, const View& x, const Work& work) {
  const Dims needed{ceil_div(x.shape[0], blocks.block_rows), ceil_div(x.shape[1], kScaleBlock)};
  require(blocks.scales.rank() == 2 && blocks.scales.shape[0] >= needed[0] && blocks.scales.shape[1] >= needed[1],
          "a matrix {} needs scales {}, but got {}", x.shape, needed, blocks.scales.shape);
  for (const Blocks& rows : blocks_of(x.shape[0], blocks.block_rows)) {
    for (const Blocks& columns : blocks_of(x.shape[1], kScaleBlock)) {
      const auto cut = [&](const View& view) { return rows.of_elements(columns.of_elements(view, 1), 0); };
      work(cut(x), cut(blocks.values), rows.of_blocks(columns.of_blocks(blocks.scales, 1), 0));
    }
  }
}

}  // namespace

void quantize_blocks(const Target& target, const View& x, const ScaledBlocks& to, const ScaleRule& rule) {
  constexpr double kLargest = 448;
  each_kind(to, x, [&](const View& from, const View& values, const View& scales) {
    reduce(target,
           formulas::quantize_block{
               .x = from, .largest_level = kLargest, .least_size = rule.least, .power_of_two = rule.power_of_two},
           only_axis(1) | only_axis(3), {.value = values, .scale = scales}, DType::kFloat32);
  });
}

void dequantize_blocks(const Target& target, const ScaledBlocks& from, const View& x) {
  each_kind(from, x, [&](const View& to, const View& values, const View& scales) {
    map(target, "x, y => x * y", {values, scales}, {to});
  });
}

void pack_scales(const Target& target, const View& scales, const View& words) {
  const View four = scales.bits().split(scales.rank() - 1, words.shape.back());
  const int last = four.rank() - 1;
  map(target, "a, b, c, d => a >> 23 | b >> 23 << 8 | c >> 23 << 16 | d >> 23 << 24",
      {four.at(last, 0), four.at(last, 1), four.at(last, 2), four.at(last, 3)}, {words.bits()});
}

Temporary unpack_scales(const Target& target, const View& words) {
  Temporary scales = target.temporary(DType::kFloat32, {words.shape[0], 4 * words.shape[1]});
  const View four = scales.bits().reshaped({words.shape[0], words.shape[1], 4});
  map(target, "word, byte => (word >> 8 * byte & 255) << 23",
      {words.bits().unsqueezed(2), Operand::index_along(four.shape, 2)}, {four});
  return scales;
}

}  // namespace paddle_opencl::compute
