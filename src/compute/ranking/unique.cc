#include "compute/ranking/unique.h"

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/nonzero.h"
#include "compute/scan/scan.h"

namespace paddle_opencl::compute {
namespace {

// Of each row of a matrix.
struct Ranking {
  Temporary order;
  Temporary is_new;  // whether each element, in that order, differs from the one before
};

// Integers that lie close together sort in half the passes. This waits for their range.
Temporary narrowed(const Target& target, const View& x) {
  if (x.dtype != DType::kInt64) return {x, nullptr};
  const Temporary range = target.temporary(DType::kInt64, {2, 1, 1});
  reduce(target, "x => bottom = MIN(x), top = MAX(x); bottom, CONVERT(T, abs_diff(top, bottom) >> 32)", {x},
         axes_from(0, 2), {.per_row = {range.at(0, 0), range.at(0, 1)}});
  if (target.read(range.at(0, 1)) != 0) return {x, nullptr};
  Temporary offsets = target.temporary(DType::kUInt32, x.shape);
  map(target, "x, bottom => x - bottom", {x, range.at(0, 0)}, {offsets});
  return offsets;
}

Ranking sort_rows(const Target& target, const View& matrix) {
  const Temporary x = narrowed(target, matrix);
  Ranking result{.order = argsort(target, x, 1), .is_new = target.temporary(DType::kBool, x.shape)};
  const Temporary sorted = take_along_last(target, x, result.order);
  const auto from = [&](const View& view, int64_t first) { return view.sliced(1, first, x.shape[1] - 1); };
  map(target, "one => one", {1}, {result.is_new.sliced(1, 0, 1)});
  map(target, "x, y => x != y", {from(sorted, 0), from(sorted, 1)}, {from(result.is_new, 1)});
  return result;
}

// How many distinct values of its row are smaller than each element.
Temporary ranks_of(const Target& target, const Ranking& ranking) {
  const Temporary counted = target.temporary(DType::kInt64, ranking.order.shape);
  scan(target, {}, "is_new => count = SUM(is_new); count - 1", {ranking.is_new}, 1, {counted}, DType::kInt64);
  Temporary ranks = target.temporary(DType::kInt64, counted.shape);
  scatter(target, select_along(target, ranks, 1, ranking.order), counted, {.distinct = true});
  return ranks;
}

}  // namespace

Distinct distinct_columns(const Target& target, const View& matrix, bool with_inverse) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  if (columns == 0) {
    const Temporary nothing = target.temporary(DType::kInt64, {0});
    return {.first = nothing, .counts = nothing, .inverse = nothing};
  }
  if (rows != 1) {  // the ranks within two rows make one row that sorts the same way
    const Temporary joined = zeros(target, DType::kInt64, {std::max<int64_t>(ceil_div(rows, 2), 1), columns});
    if (rows > 0) {
      const Temporary ranks = ranks_of(target, sort_rows(target, matrix));
      copy(target, ranks.sliced(0, 0, joined.shape[0], 2), joined);
      const View paired = joined.sliced(0, 0, rows / 2);
      map(target, "upper, lower, n => upper * n + lower", {paired, ranks.sliced(0, 1, rows / 2, 2), columns}, {paired});
    }
    return distinct_columns(target, joined, with_inverse);
  }
  const Ranking ranking = sort_rows(target, matrix);
  const Temporary ranks = with_inverse ? ranks_of(target, ranking) : target.temporary(DType::kInt64, {1, 0});
  const Temporary starts = nonzero_positions(target, ranking.is_new);
  const int64_t found = starts.size();
  const Temporary counts = target.temporary(DType::kInt64, {found});
  map(target, "n => n", {columns}, {counts.sliced(0, found - 1, 1)});
  copy(target, starts.sliced(0, 1, found - 1), counts.sliced(0, 0, found - 1));
  map(target, "end, start => end - start", {counts, starts}, {counts});
  return {.first = take_along_last(target, ranking.order.at(0, 0), starts),
          .counts = counts,
          .inverse = {ranks.at(0, 0), ranks.owner}};
}

}  // namespace paddle_opencl::compute
