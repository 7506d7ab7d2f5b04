#include "compute/loss/roc.h"

#include "compute/copy/cast.h"
#include "compute/index/histogram.h"
#include "compute/index/selection.h"
#include "compute/loss/metrics.formula.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/scan.h"

namespace paddle_opencl::compute {
namespace {

View total_in(const RocCounts& counts, const View& kept) {
  return kept.sliced(0, counts.window * (counts.thresholds + 1), counts.thresholds + 1);
}

}  // namespace

void count_for_roc(const Target& target, const RocCounts& counts, const View& scores, const View& labels,
                   const Operand& weight) {
  const int64_t bins = counts.thresholds + 1;
  const Temporary chosen = mapped(
      target, formulas::roc_bin{.score = scores, .label = labels, .thresholds = counts.thresholds, .weight = weight},
      DType::kInt64);
  const Temporary found = target.temporary(DType::kInt64, {2, bins});
  histogram(target, unless_ignored(target, chosen, -1, 2 * bins), std::nullopt, found.flat());
  for (const auto& [kept, added] : {std::pair(counts.positives, found.at(0, 0)), {counts.negatives, found.at(0, 1)}}) {
    const View total = total_in(counts, kept);
    if (counts.window == 0) {
      add(target, total, added, total);
      continue;
    }
    const View recent = kept.sliced(0, 0, counts.window * bins).reshaped({counts.window, bins});
    const View batches = kept.at(0, (counts.window + 1) * bins);
    reduce(target,
           formulas::slide_counts{.kept = recent,
                                  .count = added,
                                  .slot = Operand::index_along(recent.shape, 0),
                                  .batches = batches,
                                  .window = counts.window},
           only_axis(0), {.kept = recent, .total = total.unsqueezed(0)});
    map(target, "n => n + 1", {batches}, {batches});
  }
}

Temporary area_under_roc(const Target& target, const RocCounts& counts, DType dtype) {
  const View positives = total_in(counts, counts.positives), negatives = total_in(counts, counts.negatives);
  const Temporary above = running_sums(target, positives, {.exclusive = true, .reverse = true});
  Temporary area = target.temporary(dtype, {1});
  reduce(target, formulas::roc_area{.positives_above = above, .positives = positives, .negatives = negatives},
         only_axis(0), {.area = area}, dtype);
  return area;
}

}  // namespace paddle_opencl::compute
