#include "compute/sort/sort.h"

#include <bit>

#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.cl.h"
#include "compute/sort/words.h"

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
      require(dtype <= DType::kInt64, "{} has no order", info(dtype).name);
      return 0;
  }
}

// The order of the last axis by one half of each element's bits, once those are turned to compare as unsigned numbers.
Temporary order_by_half(const Target& target, const View& x, bool descending, int shift) {
  const int bits = 8 * size_of(x.dtype);
  const bool is_signed = info(x.dtype).name.front() != 'u';
  Temporary words = target.temporary(DType::kUInt64, {x.size() / x.shape.back(), x.shape.back()});
  map(target,
      "x, sign, infinity, flip, shift, i => size = x & (sign - 1);"
      "real = where(size > infinity, sign + infinity + 1, where((x & sign) != 0, sign - size, sign + size));"
      "(where(infinity == 0, x ^ sign, real) ^ flip) >> shift << 32 | i",
      {x.bits(), is_signed ? uint64_t{1} << (bits - 1) : 0, infinity_bits(x.dtype),
       descending ? UINT64_MAX >> (64 - bits) : 0, shift, Operand::index_along(x.shape, x.rank() - 1)},
      {words.reshaped(x.shape)}, DType::kUInt64);
  sort_words(target, words, kHalfWord, kHalfWord + std::min(bits, kHalfWord));
  map(target, "word => word & 0xffffffff", {words}, {words});
  return {words.reshaped(x.shape).retyped(DType::kInt64), words.owner};
}

Temporary permuted_by(const Target& target, const View& x, const View& order) {
  Temporary result = target.temporary(x.dtype, order.shape);
  gather(target, select_along(target, x, x.rank() - 1, order), result);
  return result;
}

// Of each row of a matrix.
struct Ranking {
  Temporary order;
  Temporary is_new;  // whether each element, in that order, differs from the one before
  Temporary ranks;   // how many distinct values are smaller than each element
};

Ranking rank_rows(const Target& target, const View& x) {
  Ranking result{.order = sorting_order(target, x, 1),
                 .is_new = target.temporary(DType::kBool, x.shape),
                 .ranks = target.temporary(DType::kInt64, x.shape)};
  const Temporary sorted = permuted_by(target, x, result.order);
  const auto from = [&](const View& view, int64_t first) { return view.sliced(1, first, x.shape[1] - 1); };
  map(target, "one => one", {1}, {result.is_new.sliced(1, 0, 1)});
  map(target, "x, y => x != y", {from(sorted, 0), from(sorted, 1)}, {from(result.is_new, 1)});
  const Temporary counted = target.temporary(DType::kInt64, x.shape);
  scan(target, {}, result.is_new.around(1), counted.around(1));
  map(target, "count => count - 1", {counted}, {counted});
  scatter(target, select_along(target, result.ranks, 1, result.order), counted, {.distinct = true});
  return result;
}

}  // namespace

Temporary sorting_order(const Target& target, const View& x, int axis, bool descending) {
  if (x.empty()) return target.temporary(DType::kInt64, x.shape);
  if (x.shape[axis] >> kHalfWord != 0) fail(ErrorKind::kUnsupported, "cannot sort an axis of 2^32 elements or more");
  const int last = x.rank() - 1;
  const View rows = x.moved(axis, last);
  Temporary order = order_by_half(target, rows, descending, 0);
  if (8 * size_of(x.dtype) > kHalfWord) {
    order = permuted_by(target, order, order_by_half(target, permuted_by(target, rows, order), descending, kHalfWord));
  }
  return {order.moved(last, axis), order.owner};
}

void search_sorted(const Target& target, const View& sorted, const View& values, bool after_equals,
                   const View& places) {
  require(sorted.dtype == values.dtype, "cannot look for {} among {}", info(values.dtype).name,
          info(sorted.dtype).name);
  const int64_t length = sorted.rank() == 0 ? 1 : sorted.shape.back();
  const Dialect dialect = dialect_for(target.capabilities(), math_type(values.dtype));
  Arguments arguments;
  for (const View& view : {sorted, values, places}) arguments.add(view.buffer).add(view.element_offset());
  arguments.add(length).add(sorted.rank() > 1 ? values.shape.back() : values.size()).add<int64_t>(after_equals ? 1 : 0);
  run_tasks(target,
            {.kernel = "search",
             .texts = {&source::search},
             .dialect = dialect,
             .input = values.dtype,
             .output = places.dtype},
            arguments, values.size(), values.size() * 8 * std::bit_width(static_cast<uint64_t>(length)));
}

Distinct distinct_columns(const Target& target, const View& matrix) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  if (columns == 0) {
    const Temporary nothing = target.temporary(DType::kInt64, {0});
    return {.first = nothing, .counts = nothing, .inverse = nothing};
  }
  if (rows != 1) {  // the ranks within two rows make one row that sorts the same way
    const Temporary joined = target.temporary(DType::kInt64, {std::max<int64_t>(ceil_div(rows, 2), 1), columns});
    zero(target, joined);
    if (rows > 0) {
      const Temporary ranks = rank_rows(target, matrix).ranks;
      copy(target, ranks.sliced(0, 0, joined.shape[0], 2), joined);
      const View paired = joined.sliced(0, 0, rows / 2);
      map(target, "upper, lower, n => upper * n + lower", {paired, ranks.sliced(0, 1, rows / 2, 2), columns}, {paired});
    }
    return distinct_columns(target, joined);
  }
  const Ranking ranking = rank_rows(target, matrix);
  const Temporary starts = nonzero_positions(target, ranking.is_new);
  const int64_t found = starts.size();
  const Temporary counts = target.temporary(DType::kInt64, {found});
  map(target, "n => n", {columns}, {counts.sliced(0, found - 1, 1)});
  copy(target, starts.sliced(0, 1, found - 1), counts.sliced(0, 0, found - 1));
  map(target, "end, start => end - start", {counts, starts}, {counts});
  return {.first = permuted_by(target, ranking.order.at(0, 0), starts),
          .counts = counts,
          .inverse = {ranking.ranks.at(0, 0), ranking.ranks.owner}};
}

}  // namespace paddle_opencl::compute
