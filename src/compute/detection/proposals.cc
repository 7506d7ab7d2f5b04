#include "compute/detection/proposals.h"

#include <cmath>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/detection/proposals.formula.h"
#include "compute/detection/suppression.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/scan/scan.h"

namespace paddle_opencl::compute {

Proposals generate_proposals(const Target& target, const RegionPredictions& given, const ProposalLimits& limits,
                             const Output& counts) {
  const Dims& shape = given.scores.shape;
  const int64_t images = shape[0], total = shape[1] * shape[2] * shape[3];
  require(given.deltas.size() == 4 * given.scores.size() && given.anchors.size() == 4 * total &&
              given.variances.size() == 4 * total && total > 0 && given.image_sizes.shape[0] == images,
          "deltas of shape {}, anchors of shape {} and variances of shape {} do not fit scores of shape {}",
          given.deltas.shape, given.anchors.shape, given.variances.shape, shape);
  const Temporary by_anchor = cloned(target, given.scores.moved(1, 3));
  const int64_t length = limits.most_before > 0 ? std::min(limits.most_before, total) : total;
  const Temporary order = first_in_order(target, by_anchor.reshaped({images, total}), 1, true, length);
  const auto of_best = [&](const View& fours) {
    return take_along_last(target, fours.reshaped({fours.size() / (4 * total), total, 4}).moved(2, 0),
                           order.unsqueezed(0));
  };
  const Temporary moves = of_best(cloned(target, given.deltas.moved(1, 3)));
  const Temporary priors = of_best(given.anchors), scales = of_best(given.variances);
  const Temporary corners = target.temporary(math_type(given.scores.dtype), moves.shape);
  const Temporary best = target.temporary(corners.dtype, order.shape);
  cast(target, take_along_last(target, by_anchor.reshaped({images, total}), order), best);
  for (int i = 0; i < 2; ++i) {
    map(target,
        formulas::decode_proposal{.shift = moves.at(0, i),
                                  .growth = moves.at(0, i + 2),
                                  .anchor_low = priors.at(0, i),
                                  .anchor_high = priors.at(0, i + 2),
                                  .shift_variance = scales.at(0, i),
                                  .growth_variance = scales.at(0, i + 2),
                                  .image_size = given.image_sizes.sliced(1, 1 - i, 1),
                                  .score = best,
                                  .extra = limits.pixel_offset,
                                  .min_size = std::max(limits.min_size, 1.0),
                                  .max_growth = std::log(1000.0 / 16)},
        {.low = corners.at(0, i), .high = corners.at(0, i + 2), .score = best});
  }
  const bool suppresses = limits.threshold > 0;
  if (suppresses) suppress(target, {corners, best, limits.pixel_offset}, limits.threshold, limits.eta);

  const Temporary ranks = target.temporary(DType::kInt64, best.shape);
  scan(target, {}, "score => count = SUM(number(score != -INFINITY)); count", {best}, 1, {ranks});
  const Temporary survivors = cloned(target, ranks.sliced(1, length - 1, 1));
  map(target,
      formulas::keep_proposals{.score = best,
                               .rank = ranks,
                               .most = suppresses && limits.most_after > 0 ? limits.most_after : length,
                               .survivors = survivors,
                               .i = Operand::index_along(best.shape, 1)},
      {.score = best});
  map(target, "x, survivors => where(survivors == 0, 0, x)", {corners, survivors}, {corners});
  const Temporary found = still_in(target, best, counts);
  return {.corners = take_along_last(target, corners.reshaped({4, best.size()}), found.unsqueezed(0)),
          .scores = take_along_last(target, best.flat(), found)};
}

Groups group_by_level(const Target& target, const Pyramid& pyramid, const View& boxes, const View& image,
                      int64_t images) {
  const Temporary keys = mapped(target,
                                formulas::pyramid_level{.left = boxes.at(1, 0),
                                                        .top = boxes.at(1, 1),
                                                        .right = boxes.at(1, 2),
                                                        .bottom = boxes.at(1, 3),
                                                        .image = image,
                                                        .images = images,
                                                        .extra = pyramid.pixel_offset,
                                                        .reference_size = pyramid.reference_size,
                                                        .reference_level = pyramid.reference_level,
                                                        .last_level = pyramid.levels - 1},
                                DType::kInt64);
  return group_by(target, keys, pyramid.levels * images, Negative::kIsFault);
}

}  // namespace paddle_opencl::compute
