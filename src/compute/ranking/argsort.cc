#include "compute/ranking/argsort.h"

#include "compute/copy/copy.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/ranking/order.formula.h"
#include "compute/sort/gpu/sort.h"
#include "compute/sort/order.h"
#include "compute/sort/sort.h"

namespace paddle_opencl::compute {
namespace {

constexpr int kHalfWord = 32;

bool is_wide(const View& x) { return 8 * size_of(x.dtype) > kHalfWord; }

// One half of each element's key, above its position along the last axis.
Temporary words_of(const Target& target, const View& x, bool descending, int shift) {
  const Order order = order_of(x.dtype, descending);
  Temporary words = target.temporary(DType::kUInt64, {x.size() / x.shape.back(), x.shape.back()});
  map(target,
      formulas::sort_word{.bits = x.bits(),
                          .sign_bit = order.sign_bit,
                          .infinity = order.infinity,
                          .flip = order.flip,
                          .shift = shift,
                          .position = Operand::index_along(x.shape, x.rank() - 1)},
      {.word = words.reshaped(x.shape)}, is_wide(x) ? DType::kUInt64 : DType::kUInt32);
  return words;
}

Temporary positions_in(const Target& target, const Temporary& words, Dims shape) {
  map(target, "word => word & 0xffffffff", {words}, {words});
  shape.back() = words.shape[1];
  return {words.reshaped(shape).retyped(DType::kInt64), words.owner};
}

Temporary order_by_half(const Target& target, const View& x, bool descending, int shift) {
  Temporary words = words_of(target, x, descending, shift);
  sort_words(target, words, kHalfWord, kHalfWord + std::min(8 * size_of(x.dtype), kHalfWord));
  return positions_in(target, words, x.shape);
}

// The first `count` positions in order along the last axis.
Temporary order_by_words(const Target& target, const View& x, bool descending, int64_t count) {
  constexpr int64_t kFew = 8;
  const int64_t length = x.shape.back();
  if (target.capabilities().cpu_style() && !is_wide(x) &&
      count <= std::clamp(length / kFew, std::min(kFew, length - 1), kMostSmallest))
    return positions_in(target, smallest_words(target, words_of(target, x, descending, 0), count), x.shape);
  Temporary order = order_by_half(target, x, descending, 0);
  if (is_wide(x))
    order =
        take_along_last(target, order, order_by_half(target, take_along_last(target, x, order), descending, kHalfWord));
  return {order.sliced(x.rank() - 1, 0, count), order.owner};
}

bool needs_no_words(const Target& target, const View& x) { return gpu::can_sort(target.capabilities()) && !is_wide(x); }

// Along the last axis. The kernels take dense rows, so others go through copies.
void sort_values(const Target& target, const View& x, bool descending, const Output& sorted, const View& positions) {
  const auto dense = [&](const View& view) {
    return view.dense() && !overlap(view, x) ? Temporary{view, nullptr} : target.temporary(view.dtype, view.shape);
  };
  const Temporary rows = x.dense() ? Temporary{x, nullptr} : cloned(target, x), places = dense(positions);
  const Temporary values = sorted ? dense(*sorted) : Temporary{};
  gpu::sort_values(target, rows.matrix(), descending, sorted ? Output(values.matrix()) : std::nullopt, places.matrix());
  if (places.owner) copy(target, places, positions);
  if (sorted && values.owner) copy(target, values, *sorted);
}

void require_short(const View& x, int axis) {
  if (x.shape[axis] >> kHalfWord != 0) fail(ErrorKind::kUnsupported, "cannot sort an axis of 2^32 elements or more");
}

}  // namespace

Temporary argsort(const Target& target, const View& x, int axis, bool descending) {
  return first_in_order(target, x, axis, descending, x.shape[axis]);
}

Temporary first_in_order(const Target& target, const View& x, int axis, bool descending, int64_t count) {
  const int last = x.rank() - 1;
  const View rows = x.moved(axis, last);
  Dims shape = rows.shape;
  shape.back() = count;
  Temporary order;
  if (product(shape) > 0) require_short(x, axis);
  if (product(shape) == 0 || needs_no_words(target, x)) {
    order = target.temporary(DType::kInt64, shape);
    if (!order.empty()) sort_values(target, rows, descending, std::nullopt, order);
  } else {
    order = order_by_words(target, rows, descending, count);
  }
  return {order.moved(last, axis), order.owner};
}

void take_first_in_order(const Target& target, const View& x, int axis, bool descending, const View& sorted,
                         const View& positions) {
  if (positions.empty()) return;
  require_short(x, axis);
  if (const int last = x.rank() - 1; needs_no_words(target, x))
    return sort_values(target, x.moved(axis, last), descending, sorted.moved(axis, last), positions.moved(axis, last));
  const Temporary order = first_in_order(target, x, axis, descending, positions.shape[axis]);
  gather(target, select_along(target, x, axis, order), sorted);
  copy(target, order, positions);
}

}  // namespace paddle_opencl::compute
