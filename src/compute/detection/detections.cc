#include "compute/detection/detections.h"

#include "compute/copy/copy.h"
#include "compute/detection/suppression.formula.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

Detections::Detections(const Target& target, const View& boxes, const View& scores, const Operand& rows,
                       const Limits& limits)
    : target_(target),
      boxes_(boxes.reshaped({boxes.size() / 4, 4})),
      images_(scores.shape[0]),
      classes_(scores.shape[1]) {
  const Temporary masked = target.temporary(math_type(scores.dtype), scores.shape);
  const Temporary all_rows = target.temporary(DType::kInt64, scores.shape);
  map(target,
      formulas::candidate_score{.score = scores,
                                .row = rows,
                                .label = Operand::index_along(scores.shape, 1),
                                .least = limits.least_score,
                                .background = limits.background},
      {.score = masked, .row = all_rows});
  const Temporary counts =
      reduced(target, "score => count = SUM(number(score != -INFINITY)); count", {masked}, only_axis(2), DType::kInt64);
  length_ = std::min(read_largest(target, counts), limits.most < 0 ? INT64_MAX : limits.most);
  const Temporary order = first_in_order(target, masked, 2, true, length_);
  scores_ = take_along_last(target, masked, order);
  rows_ = take_along_last(target, all_rows, order);
  corners_ = gathered(
      target, select_along(target, boxes_.swapped(0, 1), 1, rows_.flat().unsqueezed(0), Negative::kSelectsNothing));
}

Detections Detections::of_shared_boxes(const Target& target, const View& boxes, const View& scores,
                                       const Limits& limits) {
  require(scores.rank() == 3 && boxes.shape == Dims{scores.shape[0], scores.shape[2], 4},
          "boxes of shape {} do not fit scores of shape {}", boxes.shape, scores.shape);
  return {target, boxes, scores, Operand::position(scores.shape, {scores.shape[2], 0, 1}), limits};
}

Detections Detections::of_own_boxes(const Target& target, const View& boxes, const View& scores,
                                    const std::vector<int64_t>& bounds, const Limits& limits) {
  const int64_t total = scores.shape[0], classes = scores.shape[1], images = std::ssize(bounds) - 1;
  require(boxes.shape == Dims{total, classes, 4}, "boxes of shape {} do not fit scores of shape {}", boxes.shape,
          scores.shape);
  require(std::ranges::is_sorted(bounds) && bounds.back() <= total, "rois_num counts {} boxes, but there are {}",
          bounds.back(), total);
  int64_t longest = 0;
  for (int64_t i = 0; i < images; ++i) longest = std::max(longest, bounds[i + 1] - bounds[i]);
  const Dims shape{images, classes, longest};
  const Temporary table = target.upload(DType::kInt64, {images + 1, 1, 1}, bounds);
  const Temporary rows =
      mapped(target, "start, end, i, c, classes => where(start + i < end, (start + i) * classes + c, -1)",
             {table.sliced(0, 0, images), table.sliced(0, 1, images), Operand::index_along(shape, 2),
              Operand::index_along(shape, 1), classes},
             DType::kInt64);
  const Temporary padded =
      gathered(target, select_along(target, scores.flat(), 0, rows.flat(), Negative::kSelectsNothing));
  return {target, boxes, padded.reshaped(shape), rows, limits};
}

Candidates Detections::candidates(bool pixel_offset) const {
  return {corners_.reshaped({4, images_ * classes_, length_}), scores_.reshaped({images_ * classes_, length_}),
          pixel_offset};
}

Detections::Kept Detections::keep(int64_t most, Order order, const Output& counts) const {
  const int64_t width = classes_ * length_;
  const View scores = scores_.reshaped({images_, width}), rows = rows_.reshaped(scores.shape);
  Temporary chosen =
      cloned(target_, first_in_order(target_, scores, 1, true, most < 0 ? width : std::min(most, width)));
  if (order != Order::kByScore) {
    const Temporary keys = take_along_last(target_, rows, chosen);
    map(target_, "row, place, length, rows, by_row => where(by_row != 0, quotient(place, length) * rows + row, place)",
        {keys, chosen, length_, boxes_.shape[0], order == Order::kByClassAndRow}, {keys});
    chosen = take_along_last(target_, chosen, argsort(target_, keys, 1));
  }
  const Temporary best = take_along_last(target_, scores, chosen), found = still_in(target_, best, counts);
  const auto of_found = [&](const View& by_choice) { return take_along_last(target_, by_choice.flat(), found); };
  return {
      .scores = of_found(best), .places = of_found(chosen), .rows = of_found(take_along_last(target_, rows, chosen))};
}

void Detections::write(const Kept& kept, const View& to) const {
  map(target_, "score, long place, long length => CONVERT(T, place / max(length, 1)), score",
      {kept.scores, kept.places, length_}, {to.at(1, 0), to.at(1, 1)});
  gather(target_, select_along(target_, boxes_, 0, kept.rows.unsqueezed(1)), to.sliced(1, 2, 4));
}

}  // namespace paddle_opencl::compute
