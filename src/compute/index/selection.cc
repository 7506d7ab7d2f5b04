#include "compute/index/selection.h"

#include <bit>

#include "compute/index/indices.formula.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

// Makes room in the keys for steps along one axis, and returns the key of its first element. Keys stay positive
// because the base moves to the lowest address.
int64_t span_axis(Selection& selection, int64_t size, int64_t step) {
  const int64_t extent = std::max<int64_t>(size - 1, 0) * step;
  if (extent == 0) return 0;
  selection.largest_key += std::abs(extent);
  selection.zero_bits = std::min(selection.zero_bits, std::countr_zero(static_cast<uint64_t>(step)));
  selection.base.offset += std::min<int64_t>(extent, 0);
  return std::max<int64_t>(-extent, 0);
}

}  // namespace

View Selection::span() const {
  View result = base;
  result.shape.push_back(2);
  result.strides.push_back(largest_key / size_of(base.dtype));
  return result;
}

Selection Selection::moved(const View& from, const View& to) const {
  Selection result = *this;
  result.base.buffer = to.buffer;
  result.base.offset += to.offset - from.offset;
  result.base.dtype = to.dtype;
  return result;
}

Selection select(const Target& target, const View& base, std::span<const Subscript> subscripts, Negative negative) {
  Dims shape = Dims::filled(base.rank(), 1);
  for (const Subscript& each : subscripts) {
    const DType dtype = each.index.view.dtype;
    // Paddle makes floats of an empty list.
    require(each.index.view.empty() || (is_integral(math_type(dtype)) && dtype != DType::kBool),
            "an index cannot be {}", info(dtype).name);
    shape = broadcast_shapes(shape, each.index.view.shape);
  }
  Selection result{.base = base, .keys = target.temporary(DType::kInt64, shape), .zero_bits = 32};
  broadcast_shapes(base.shape, shape);  // throws if they do not fit

  const int64_t element = size_of(base.dtype);
  Dims steps = Dims::filled(base.rank(), 0);
  int64_t start = 0;
  for (int axis = 0; axis < base.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    steps[axis] = broadcast_stride(base, axis, base.rank()) * element;
    start += span_axis(result, shape[axis], steps[axis]);
    result.base.shape[axis] = 1;
  }
  Operand so_far = Operand::position(shape, steps, start);
  if (result.keys.empty()) return result;
  if (subscripts.empty()) map(target, "key => key", {so_far}, {result.keys});
  for (const auto& [index, size, stride] : subscripts) {
    map(target,
        formulas::add_subscript{.key = so_far,
                                .index = index,
                                .size = size,
                                .wrap = negative == Negative::kWraps ? size : 0,
                                .first = span_axis(result, size, stride * element),
                                .step = stride * element,
                                .skips_negative = negative == Negative::kSelectsNothing},
        {.key = result.keys});
    so_far = result.keys;
  }
  return result;
}

Selection select_along(const Target& target, const View& x, int axis, const Operand& index, Negative negative) {
  View base = x;
  base.shape[axis] = 1;
  return select(target, base, std::array{Subscript{index, x.shape[axis], x.strides[axis]}}, negative);
}

Selection select_block(const Target& target, const View& x, int first, std::span<const View> indices,
                       Negative negative) {
  const int after = x.rank() - first - static_cast<int>(indices.size());
  require(after >= 0, "{} indices are too many for shape {}", indices.size(), x.shape);
  View base = x;
  FixedVector<Subscript, kMaxRank> subscripts;
  int rank = 0;
  for (View index : indices) {
    rank = std::max(rank, index.rank());
    for (int i = 0; i < after; ++i) index = index.unsqueezed(index.rank());
    subscripts.push_back({.index = index, .size = base.shape[first], .stride = base.strides[first]});
    base.shape.erase(first);
    base.strides.erase(first);
  }
  for (int i = 0; i < rank; ++i) base = base.unsqueezed(first);
  return select(target, base, subscripts, negative);
}

Temporary unless_ignored(const Target& target, const View& index, int64_t ignored, int64_t size) {
  return mapped(target, "i, ignored, size, faults => where(check_index(faults, i, size, i != ignored), i, -1)",
                {index, ignored, size, Operand::faults()}, DType::kInt64, DType::kInt64);
}

void gather(const Target& target, const Selection& from, const View& to) {
  require(from.base.dtype == to.dtype, "cannot gather {} into {}", info(from.base.dtype).name, info(to.dtype).name);
  const View keys = is_complex(to.dtype) ? from.keys.unsqueezed(from.keys.rank()) : View(from.keys);
  const View bits = to.bits();
  map(target, "long key, x => x", {keys, Operand::indexed(from.base.bits(), from.largest_key)}, {bits},
      math_type(bits.dtype));
}

Temporary gathered(const Target& target, const Selection& from) {
  Temporary result = target.temporary(from.base.dtype, from.shape());
  gather(target, from, result);
  return result;
}

Temporary take_along_last(const Target& target, const View& x, const View& index) {
  return gathered(target, select_along(target, x, x.rank() - 1, index));
}

void gather_weighted(const Target& target, const Selection& from, const View& weights, const View& to) {
  const Dims shape = from.shape();
  const int64_t taps = shape[0];
  // Interpolation has so few taps that a loop over them would cost more than they do.
  if ((taps == 2 || taps == 4) && from.base.shape[0] == 1 && weights.shape == from.keys.shape &&
      to.size() * taps == product(shape)) {
    Operands inputs;
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (const Operand& each : Operands{from.keys.sliced(0, tap, 1), Operand::indexed(from.base, from.largest_key),
                                          weights.sliced(0, tap, 1)}) {
        inputs.push_back(each);
      }
    }
    map(target, taps == 2 ? formulas::two_taps::definition() : formulas::four_taps::definition(), inputs, {to},
        math_type(to.dtype));
    return;
  }
  // The first operand, which is never read, has the walk follow the result's order.
  sum_to(target, "order, long key, x, weight => weighted(x, weight)",
         {to.broadcast_to(shape), from.keys, Operand::indexed(from.base, from.largest_key), weights}, to);
}

}  // namespace paddle_opencl::compute
