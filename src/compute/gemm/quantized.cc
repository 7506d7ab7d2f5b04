#include "compute/gemm/quantized.h"

#include "compute/map/map.h"
#include "compute/quantization/levels.formula.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {
namespace {

// Calls `work(weights, values, scales)` with views [groups, depth, columns], for the whole groups and for a last,
// shorter one.
template <class Work>
void by_groups(const Quantized& quantized, const View& weights, const Work& work) {
  const int64_t whole = quantized.depth() / quantized.group;
  for (const auto& [first, groups, depth] : {std::array{int64_t{0}, whole, quantized.group},
                                             std::array{whole, int64_t{1}, quantized.depth() % quantized.group}}) {
    if (groups * depth == 0) continue;
    const auto cut = [&](const View& matrix) {
      return matrix.sliced(0, first * quantized.group, groups * depth).split(0, groups);
    };
    work(cut(weights), cut(quantized.values.swapped(0, 1)), quantized.scales.sliced(0, first, groups).unsqueezed(1));
  }
}

View every_other(const View& view, int first) { return view.sliced(2, first, view.shape[2] / 2, 2); }

}  // namespace

void choose_scales(const Target& target, const View& weights, int axis, int bits, const View& scales) {
  if (bits == 8) {
    reduce(target, "w => top = MAX(fabs(w)); divided(top, 127)", {weights}, only_axis(axis), {.per_row = {scales}});
  } else {
    reduce(target, formulas::int4_scale{.weight = weights}, only_axis(axis), {.scale = scales});
  }
}

void quantize(const Target& target, const View& weights, const Quantized& to) {
  by_groups(to, weights, [&](const View& from, const View& values, const View& scales) {
    choose_scales(target, from, 1, to.bits, scales);
    if (to.bits == 8) {
      map(target, formulas::int8_level{.weight = from, .scale = scales}, {.level = values});
    } else {
      map(target,
          formulas::pack_int4{.low = every_other(from, 0),
                              .low_scale = every_other(scales, 0),
                              .high = every_other(from, 1),
                              .high_scale = every_other(scales, 1)},
          {.byte = values});
    }
  });
}

void dequantize(const Target& target, const Quantized& from, const View& weights) {
  by_groups(from, weights, [&](const View& to, const View& values, const View& scales) {
    if (from.bits == 8) {
      map(target, "scale, value => value * scale", {scales, values}, {to});
    } else {
      map(target, "s, t, int both => CONVERT(T, ((both & 15) ^ 8) - 8) * s, CONVERT(T, both >> 4) * t",
          {every_other(scales, 0), every_other(scales, 1), values}, {every_other(to, 0), every_other(to, 1)});
    }
  });
}

}  // namespace paddle_opencl::compute
