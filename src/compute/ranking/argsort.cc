#include "compute/ranking/argsort.h"

#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/ranking/order.formula.h"
#include "compute/sort/sort.h"

namespace paddle_opencl::compute {
namespace {

constexpr int kHalfWord = 32;

// The bits of infinity, which NaNs exceed. Integers have none.
uint64_t infinity_bits(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x7c00;
    case DType::kBFloat16:
      return 0x7f80;
    case DType::kFloat32:
      return 0x7f800000;
    case DType::kFloat64:
      return 0x7ff0000000000000;
    default:
      require(is_integral(dtype), "{} has no order", info(dtype).name);
      return 0;
  }
}

// One half of each element's bits, turned to compare as unsigned numbers, above its position along the last axis.
Temporary words_of(const Target& target, const View& x, bool descending, int shift) {
  const int bits = 8 * size_of(x.dtype);
  const bool is_signed = info(x.dtype).name.front() != 'u';
  Temporary words = target.temporary(DType::kUInt64, {x.size() / x.shape.back(), x.shape.back()});
  map(target,
      formulas::sort_word{.bits = x.bits(),
                          .sign_bit = is_signed ? uint64_t{1} << (bits - 1) : 0,
                          .infinity = infinity_bits(x.dtype),
                          .flip = descending ? UINT64_MAX >> (64 - bits) : 0,
                          .shift = shift,
                          .position = Operand::index_along(x.shape, x.rank() - 1)},
      {.word = words.reshaped(x.shape)}, bits > kHalfWord ? DType::kUInt64 : DType::kUInt32);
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

}  // namespace

Temporary argsort(const Target& target, const View& x, int axis, bool descending) {
  if (x.empty()) return target.temporary(DType::kInt64, x.shape);
  if (x.shape[axis] >> kHalfWord != 0) fail(ErrorKind::kUnsupported, "cannot sort an axis of 2^32 elements or more");
  const int last = x.rank() - 1;
  const View rows = x.moved(axis, last);
  Temporary order = order_by_half(target, rows, descending, 0);
  if (8 * size_of(x.dtype) > kHalfWord) {
    order = take_along_last(target, order,
                            order_by_half(target, take_along_last(target, rows, order), descending, kHalfWord));
  }
  return {order.moved(last, axis), order.owner};
}

Temporary first_in_order(const Target& target, const View& x, int axis, bool descending, int64_t count) {
  constexpr int64_t kFew = 8;
  const int64_t length = x.shape[axis];
  if (x.empty() || 8 * size_of(x.dtype) > kHalfWord || length >> kHalfWord != 0 || count == 0 ||
      count > std::clamp(length / kFew, std::min(kFew, length - 1), kMostSmallest)) {
    const Temporary order = argsort(target, x, axis, descending);
    return {order.sliced(axis, 0, count), order.owner};
  }
  const View rows = x.moved(axis, x.rank() - 1);
  const Temporary order =
      positions_in(target, smallest_words(target, words_of(target, rows, descending, 0), count), rows.shape);
  return {order.moved(x.rank() - 1, axis), order.owner};
}

}  // namespace paddle_opencl::compute
