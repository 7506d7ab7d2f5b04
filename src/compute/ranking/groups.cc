#include "compute/ranking/groups.h"

#include <bit>

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/ranking/order.formula.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.h"
#include "compute/sort/sort.h"

namespace paddle_opencl::compute {

Groups group_by(const Target& target, const View& labels, int64_t count, Negative negative) {
  constexpr int kHalfWord = 32;
  const int64_t size = labels.size();
  if ((size | count) >> (kHalfWord - 1) != 0)
    fail(ErrorKind::kUnsupported, "cannot group {} elements by {} labels", size, count);
  Temporary words = target.temporary(DType::kUInt64, {1, size});
  map(target,
      formulas::label_word{.label = labels,
                           .position = Operand::position(labels.shape, dense_strides(labels.shape)),
                           .labels = count,
                           .skips_negative = negative == Negative::kSelectsNothing},
      {.word = words.reshaped(labels.shape)}, DType::kInt64);
  sort_words(target, words, kHalfWord, kHalfWord + static_cast<int>(std::bit_width<uint64_t>(count | 1)));
  const auto integers = [&](int64_t length) { return target.temporary(DType::kInt64, {length}); };
  Groups groups{.order = integers(size), .labels = integers(size), .starts = integers(count + 1)};
  map(target, "word => word & 0xffffffff, word >> 32", {words.flat()}, {groups.order, groups.labels});
  const Temporary numbers = integers(count + 1);
  map(target, "i => i", {Operand::index_along(numbers.shape, 0)}, {numbers});
  search_sorted(target, groups.labels, numbers, false, groups.starts);
  return groups;
}

Temporary ranks_and_places(const Target& target, const Groups& groups) {
  const int64_t size = groups.order.size();
  const Temporary sorted = target.temporary(DType::kInt64, {2, size});
  const Selection starts = select_along(target, groups.starts, 0, groups.labels);
  map(target, "label, count, i, long key, start => where(label < count, i - start, -1), where(label < count, i, -1)",
      {groups.labels, groups.starts.size() - 1, Operand::index_along({size}, 0), starts.keys,
       Operand::indexed(starts.base, starts.largest_key)},
      {sorted.at(0, 0), sorted.at(0, 1)});
  Temporary result = target.temporary(DType::kInt64, {2, size});
  scatter(target, select_along(target, result, 1, groups.order.unsqueezed(0)), sorted, {.distinct = true});
  return result;
}

Runs runs_of(const Target& target, const View& lengths, std::optional<int64_t> total) {
  const Temporary bounds = target.temporary(DType::kInt64, {lengths.size() + 1});
  const View ends = bounds.sliced(0, 1, lengths.size());
  zero(target, bounds);
  scan(target, {}, "length => total = SUM(larger(length, 0)); total", {lengths}, 0, {ends}, DType::kInt64);
  const Dims shape{total ? *total : target.read(bounds.sliced(0, lengths.size(), 1))};
  Runs runs{.owners = target.temporary(DType::kInt64, shape), .ranks = target.temporary(DType::kInt64, shape)};
  map(target, "i => i", {Operand::index_along(shape, 0)}, {runs.ranks});
  search_sorted(target, ends, runs.ranks, true, runs.owners);
  map(target, "x, y => x - y", {runs.ranks, take_along_last(target, bounds, runs.owners)}, {runs.ranks});
  return runs;
}

void count_members(const Target& target, const Groups& groups, const View& counts) {
  const int64_t count = groups.starts.size() - 1;
  map(target, "start, end => end - start", {groups.starts.sliced(0, 0, count), groups.starts.sliced(0, 1, count)},
      {counts});
}

}  // namespace paddle_opencl::compute
