#pragma once

#include <span>

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// What becomes of a negative index. One that ends up outside its axis is reported to the stream, and selects nothing.
enum class Negative : uint8_t { kWraps, kIsFault, kSelectsNothing };

// One index tensor, and the axis that it picks from.
struct Subscript {
  Operand index;
  int64_t size;
  int64_t stride;  // in elements
};

// The geometry of all indexing: element i of the selection is element i of `base`, keys[i] bytes further on. The two
// broadcast, and no axis varies in both, so equal keys mean equal elements.
struct Selection {
  View base;
  Temporary keys;  // dense int64; -1 selects nothing
  int64_t largest_key = 0;
  int zero_bits = 0;  // at the low end of every key

  Dims shape() const { return broadcast_shapes(base.shape, keys.shape); }
  // A view that reaches as far as any key can.
  View span() const;
  // The same elements of a tensor with the same layout and element size, which lies where `to` does instead of `from`.
  Selection moved(const View& from, const View& to) const;
};

// `base` has the selection's rank, and stands at index 0 of the axes that the subscripts pick from.
Selection select(const Target& target, const View& base, std::span<const Subscript> subscripts, Negative negative);
// Picks along one axis, by an index that broadcasts against the other axes.
Selection select_along(const Target& target, const View& x, int axis, const Operand& index,
                       Negative negative = Negative::kWraps);
// Replaces consecutive axes from `first`, one for each index, by the axes of the indices' common shape.
Selection select_block(const Target& target, const View& x, int first, std::span<const View> indices,
                       Negative negative = Negative::kWraps);

// An int64 copy of an index, with -1 for the value `ignored`. Others outside [0, size) become -1 too, and are reported.
Temporary unless_ignored(const Target& target, const View& index, int64_t ignored, int64_t size);

// What selects nothing gives 0.
void gather(const Target& target, const Selection& from, const View& to);
Temporary gathered(const Target& target, const Selection& from);
// A dense gather along the last axis.
Temporary take_along_last(const Target& target, const View& x, const View& index);
// Sums the selected elements times their weights, over the axes on which `to` has size 1.
void gather_weighted(const Target& target, const Selection& from, const View& weights, const View& to);

}  // namespace paddle_opencl::compute
