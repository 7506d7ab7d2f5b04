#include "compute/detection/suppression.h"

#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/detection/greedy.cl.h"
#include "compute/detection/suppression.formula.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/nonzero.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kLargestBlock = 256;
constexpr int64_t kSmallestBlock = 32;
constexpr int64_t kOverlapsAtOnce = 1 << 20;
constexpr int kGroup = 64;

struct Span {
  int64_t first, count;

  View earlier(const View& by_box) const { return by_box.sliced(1, first, count).unsqueezed(2); }
  View later(const View& by_box) const { return by_box.sliced(1, first, count).unsqueezed(1); }
};

// The first operands of the formulas of suppression.formula, as [list, earlier, later]. The very first has the walk go
// along the later.
Operands pairs(const Candidates& boxes, Span early, Span late, const Operands& more = {}) {
  const Dims shape{boxes.scores.shape[0], early.count, late.count};
  Operands operands{Operand::position(shape, dense_strides(shape))};
  for (int i = 0; i < 4; ++i) operands.push_back(early.earlier(boxes.corners.at(0, i)));
  for (int i = 0; i < 4; ++i) operands.push_back(late.later(boxes.corners.at(0, i)));
  operands.push_back(boxes.pixel_offset);
  for (const Operand& each : more) operands.push_back(each);
  return operands;
}

}  // namespace

// Only the choices within a block follow one another. Then its boxes meet all later ones at once.
void suppress(const Target& target, const Candidates& candidates, double threshold, double eta) {
  const View& scores = candidates.scores;
  if (scores.empty()) return;
  const auto [lists, length] = std::pair(scores.shape[0], scores.shape[1]);
  int64_t block = kLargestBlock;
  while (block > kSmallestBlock && lists * block * block > kOverlapsAtOnce) block /= 2;
  const Temporary worst = target.temporary(scores.dtype, scores.shape),
                  thresholds = target.temporary(scores.dtype, {lists});
  map(target, "x => x", {-HUGE_VAL}, {worst}, scores.dtype);
  map(target, "x => x", {threshold}, {thresholds}, scores.dtype);
  Program program{.kernel = "greedy",
                  .texts = {&source::greedy},
                  .config = config_for(target.capabilities(), scores.dtype),
                  .input = scores.dtype,
                  .output = scores.dtype,
                  .macros = {{"BLOCK", kLargestBlock}}};
  program.config.group = std::min(program.config.group, kGroup);
  for (int64_t first = 0; first < length; first += block) {
    const Span own{first, std::min(block, length - first)}, rest{first + own.count, length - first - own.count};
    const Temporary overlaps =
        mapped(target, formulas::pair_iou::definition(), pairs(candidates, own, own), scores.dtype, scores.dtype);
    Arguments arguments;
    arguments.read(overlaps.range())
        .add(overlaps.element_offset())
        .write(scores.range())
        .add(scores.element_offset() + first);
    arguments.read(worst.range())
        .add(worst.element_offset() + first)
        .write(thresholds.range())
        .add(thresholds.element_offset());
    add_number(arguments.add(length).add(own.count), scores.dtype, eta);
    target.launch(program,
                  {.groups = lists, .group_size = program.config.group, .work = overlaps.size() * kWorkPerElement},
                  arguments);
    if (rest.count == 0) break;
    reduce(target, formulas::worst_overlap::definition(),
           pairs(candidates, own, rest, {own.earlier(scores), rest.later(worst)}), only_axis(1),
           {.per_row = {rest.later(worst)}}, scores.dtype);
  }
}

Temporary unsuppressed(const Target& target, const View& boxes, double threshold) {
  const Temporary corners = cloned(target, boxes.swapped(0, 1).unsqueezed(1));
  const Temporary scores = zeros(target, math_type(boxes.dtype), {1, boxes.shape[0]});
  suppress(target, {corners, scores, false}, threshold);
  map(target, "score => number(score == 0)", {scores}, {scores});
  return nonzero_positions(target, scores);
}

Temporary still_in(const Target& target, const View& scores, const Output& counts) {
  const Temporary flags = target.temporary(DType::kBool, scores.shape);
  reduce(target, "score => int count = SUM(CONVERT(int, number(score != -INFINITY))); score != -INFINITY, count",
         {scores}, only_axis(1),
         {.per_element = {flags}, .per_row = {counts ? Output(counts->unsqueezed(1)) : std::nullopt}});
  return nonzero_positions(target, flags);
}

void decay_scores(const Target& target, const Candidates& candidates, std::optional<double> sigma, double least) {
  const View& scores = candidates.scores;
  if (scores.empty()) return;
  const Span all{0, scores.shape[1]};
  const Operand i = Operand::index_along({all.count, 1}, 0), j = Operand::index_along({all.count}, 0);
  const Temporary worst = target.temporary(scores.dtype, scores.shape);
  reduce(target, formulas::matrix_compensation::definition(), pairs(candidates, all, all, {i, j}), only_axis(1),
         {.per_row = {all.later(worst)}}, scores.dtype);
  reduce(target, sigma ? formulas::matrix_decay::gaussian() : formulas::matrix_decay::definition(),
         pairs(candidates, all, all, {i, j, all.earlier(worst), all.later(scores), sigma.value_or(0), least}),
         only_axis(1), {.per_row = {all.later(scores)}}, scores.dtype);
}

}  // namespace paddle_opencl::compute
