// Non-maximum suppression, and the proposals of two-stage detectors.

#include <cmath>

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/detection/suppression.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/ranking/groups.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/nonzero.h"
#include "compute/scan/scan.h"
#include "plugin/core/kernel_group.h"
#include "plugin/fallback/on_host.h"
#include "plugin/kernels/vision/box_counts.h"

namespace paddle_opencl::plugin {
namespace {

using compute::only_axis;
using compute::take_along_last;

// The boxes come best first.
void nms(const Context& ctx, In boxes, float threshold, Out out) {
  require(boxes.dims().size() == 2 && boxes.dims()[1] == 4, "boxes must be [n, 4], not {}", shape_of(boxes));
  const Temporary corners = compute::cloned(ctx, ctx.view(boxes).swapped(0, 1).unsqueezed(1));
  const Temporary scores = ctx.temporary(math_type(corners.dtype), {1, boxes.dims()[0]});
  compute::zero(ctx, scores);
  compute::suppress(ctx, {corners, scores, false}, threshold);
  compute::map(ctx, "score => number(score == 0)", {scores}, {scores});
  const Temporary kept = compute::nonzero_positions(ctx, scores);
  compute::copy(ctx, kept, ctx.output(out, DataType::INT64, kept.shape));
}

// The positions of the scores that are not -inf, whose number in each row goes to `counts`. It waits.
Temporary still_in(const Context& ctx, const View& scores, Out counts) {
  const Temporary flags = ctx.temporary(DType::kBool, scores.shape);
  compute::reduce(
      ctx, "score => int count = SUM(CONVERT(int, number(score != -INFINITY))); score != -INFINITY, count", {scores},
      only_axis(1),
      {.per_element = {flags},
       .per_row = {counts != nullptr ? Output(ctx.output(counts, DataType::INT32, {scores.shape[0]}).unsqueezed(1))
                                     : std::nullopt}});
  return compute::nonzero_positions(ctx, flags);
}

// The best boxes of each class of each image.
class Detections {
 public:
  // `scores` is [images, classes, boxes], and `rows` tells which of all `boxes` each is, or -1.
  Detections(const Context& ctx, const View& boxes, const View& scores, const Operand& rows, double least,
             int background, int most)
      : ctx_(ctx), boxes_(boxes.reshaped({boxes.size() / 4, 4})), images_(scores.shape[0]), classes_(scores.shape[1]) {
    const Temporary masked = ctx.temporary(math_type(scores.dtype), scores.shape),
                    all_rows = ctx.temporary(DType::kInt64, scores.shape);
    const Temporary counts = ctx.temporary(DType::kInt64, {images_, classes_, 1}),
                    longest = ctx.temporary(DType::kInt64, {1});
    compute::map(ctx,
                 "score, long row, c, least, background => where((score > least) & (c != background) & mask(row >= 0), "
                 "score, -INFINITY), row",
                 {scores, rows, Operand::index_along(scores.shape, 1), least, background}, {masked, all_rows});
    compute::reduce(ctx, "score => count = SUM(number(score != -INFINITY)); count", {masked}, only_axis(2),
                    {.per_row = {counts}});
    compute::reduce(ctx, "x => top = MAX(x); larger(top, C(0))", {counts.flat()}, only_axis(0), {.per_row = {longest}});
    length_ = std::min<int64_t>(ctx.read(longest), most < 0 ? INT64_MAX : most);
    const Temporary order = compute::first_in_order(ctx, masked, 2, true, length_);
    scores_ = take_along_last(ctx, masked, order);
    rows_ = take_along_last(ctx, all_rows, order);
    corners_ = ctx.temporary(boxes.dtype, {4, rows_.size()});
    compute::gather(ctx,
                    compute::select_along(ctx, boxes_.swapped(0, 1), 1, rows_.flat().unsqueezed(0),
                                          compute::Negative::kSelectsNothing),
                    corners_);
  }

  compute::Candidates candidates(bool normalized) const {
    return {corners_.reshaped({4, images_ * classes_, length_}), scores_.reshaped({images_ * classes_, length_}),
            !normalized};
  }

  enum class Order : uint8_t { kByScore, kByClassAndScore, kByClassAndRow };

  // Each image's best `most`, as rows of a class, a score and corners.
  void write(int most, Order order, Out out, Out index, Out counts) const {
    const int64_t width = classes_ * length_;
    const View scores = scores_.reshaped({images_, width}), rows = rows_.reshaped(scores.shape);
    Temporary chosen = compute::cloned(
        ctx_, compute::first_in_order(ctx_, scores, 1, true, most < 0 ? width : std::min<int64_t>(most, width)));
    if (order != Order::kByScore) {
      const Temporary keys = take_along_last(ctx_, rows, chosen);
      compute::map(
          ctx_, "row, place, length, rows, by_row => where(by_row != 0, quotient(place, length) * rows + row, place)",
          {keys, chosen, length_, boxes_.shape[0], order == Order::kByClassAndRow}, {keys});
      chosen = take_along_last(ctx_, chosen, compute::argsort(ctx_, keys, 1));
    }
    const Temporary best = take_along_last(ctx_, scores, chosen), found = still_in(ctx_, best, counts);
    const auto of_found = [&](const View& by_choice) { return take_along_last(ctx_, by_choice.flat(), found); };
    const Temporary sources = of_found(take_along_last(ctx_, rows, chosen));
    const View to = ctx_.output(out, paddle_type(boxes_.dtype), {found.size(), 6});
    compute::map(ctx_, "score, long place, long length => CONVERT(T, place / max(length, 1)), score",
                 {of_found(best), of_found(chosen), length_}, {to.at(1, 0), to.at(1, 1)});
    compute::gather(ctx_, compute::select_along(ctx_, boxes_, 0, sources.unsqueezed(1)), to.sliced(1, 2, 4));
    if (index != nullptr) compute::cast(ctx_, sources, ctx_.output(index, DataType::INT32, {found.size(), 1}).flat());
  }

 private:
  const Context& ctx_;
  View boxes_;
  int64_t images_, classes_, length_;
  Temporary scores_, rows_, corners_;
};

// All classes share the boxes [images, boxes, 4].
Detections of_shared_boxes(const Context& ctx, In boxes, In scores, double least, int background, int most) {
  const View all = ctx.view(scores);
  require(all.rank() == 3 && shape_of(boxes) == Dims{all.shape[0], all.shape[2], 4},
          "boxes of shape {} do not fit scores of shape {}", shape_of(boxes), all.shape);
  return {ctx, ctx.view(boxes), all, Operand::position(all.shape, {all.shape[2], 0, 1}), least, background, most};
}

// Each class has boxes of its own, [boxes, classes, 4], and the images have different numbers of them.
Detections of_own_boxes(const Context& ctx, In boxes, In scores, Maybe counts, double least, int background, int most) {
  const int64_t total = scores.dims()[0], classes = scores.dims()[1];
  require(shape_of(boxes) == Dims{total, classes, 4}, "boxes of shape {} do not fit scores of shape {}",
          shape_of(boxes), shape_of(scores));
  require(counts.is_initialized() || !boxes.lod().empty(), "rois_num is missing");
  std::vector<int64_t> ends{0};
  if (!counts) ends.assign(boxes.lod().back().begin(), boxes.lod().back().end());
  for (const double count : counts ? read_doubles(ctx, *counts) : std::vector<double>{})
    ends.push_back(ends.back() + static_cast<int64_t>(count));
  require(std::ranges::is_sorted(ends) && ends.back() <= total, "rois_num counts {} boxes, but there are {}",
          ends.back(), total);
  const int64_t images = std::ssize(ends) - 1;
  int64_t longest = 0;
  for (int64_t i = 0; i < images; ++i) longest = std::max(longest, ends[i + 1] - ends[i]);
  const Temporary bounds = ctx.temporary(DType::kInt64, {images + 1, 1, 1}),
                  rows = ctx.temporary(DType::kInt64, {images, classes, longest});
  fill_with(ctx, bounds, std::vector<Scalar>(ends.begin(), ends.end()));
  compute::map(ctx, "start, end, i, c, classes => where(start + i < end, (start + i) * classes + c, -1)",
               {bounds.sliced(0, 0, images), bounds.sliced(0, 1, images), Operand::index_along(rows.shape, 2),
                Operand::index_along(rows.shape, 1), classes},
               {rows});
  const Temporary padded = ctx.temporary(dtype_of(scores.dtype()), rows.shape);
  compute::gather(
      ctx, compute::select_along(ctx, ctx.view(scores).flat(), 0, rows.flat(), compute::Negative::kSelectsNothing),
      padded.flat());
  return {ctx, ctx.view(boxes), padded, rows, least, background, most};
}

void multiclass_nms(const Context& ctx, In boxes, In scores, Maybe box_counts, float least, int most_before,
                    int most_after, float threshold, bool normalized, float eta, int background, Out out, Out index,
                    Out counts) {
  if (shape_of(boxes).back() > 4) {  // polygons
    return on_host<In, In, Maybe, float, int, int, float, bool, float, int, Out, Out, Out>(
        ctx, "multiclass_nms3", boxes.dtype(), boxes, scores, box_counts, least, most_before, most_after, threshold,
        normalized, eta, background, out, index, counts);
  }
  const bool shared = scores.dims().size() != 2;
  const Detections found = shared ? of_shared_boxes(ctx, boxes, scores, least, background, most_before)
                                  : of_own_boxes(ctx, boxes, scores, box_counts, least, background, most_before);
  compute::suppress(ctx, found.candidates(normalized), threshold, eta);
  found.write(most_after, shared ? Detections::Order::kByClassAndScore : Detections::Order::kByClassAndRow, out, index,
              counts);
}

void matrix_nms(const Context& ctx, In boxes, In scores, float least, int most_before, int most_after,
                float least_after, bool gaussian, float sigma, int background, bool normalized, Out out, Out index,
                Out counts) {
  const Detections found = of_shared_boxes(ctx, boxes, scores, least, background, most_before);
  compute::decay_scores(ctx, found.candidates(normalized), gaussian ? std::optional<double>(sigma) : std::nullopt,
                        least_after);
  found.write(most_after, Detections::Order::kByScore, out, index, counts);
}

// The best anchors of each image, moved by their deltas and clipped. An image that is left with none gets one of zeros.
void generate_proposals(const Context& ctx, In scores, In deltas, In image_sizes, In anchors, In variances,
                        int most_before, int most_after, float threshold, float smallest, float eta, bool pixel_offset,
                        Out out, Out out_scores, Out counts) {
  const View given = ctx.view(scores);
  const int64_t images = given.shape[0], total = given.shape[1] * given.shape[2] * given.shape[3];
  require(deltas.numel() == 4 * given.size() && anchors.numel() == 4 * total && variances.numel() == 4 * total &&
              total > 0 && image_sizes.dims()[0] == images,
          "deltas of shape {}, anchors of shape {} and variances of shape {} do not fit scores of shape {}",
          shape_of(deltas), shape_of(anchors), shape_of(variances), given.shape);
  const Temporary by_anchor = compute::cloned(ctx, given.moved(1, 3));
  const int64_t length = most_before > 0 ? std::min<int64_t>(most_before, total) : total;
  const Temporary order = compute::first_in_order(ctx, by_anchor.reshaped({images, total}), 1, true, length);
  const auto of_best = [&](const View& fours) {
    return take_along_last(ctx, fours.reshaped({fours.size() / (4 * total), total, 4}).moved(2, 0),
                           order.unsqueezed(0));
  };
  const Temporary moves = of_best(compute::cloned(ctx, ctx.view(deltas).moved(1, 3)));
  const Temporary priors = of_best(ctx.view(anchors)), scales = of_best(ctx.view(variances));
  const Temporary corners = ctx.temporary(math_type(given.dtype), moves.shape),
                  best = ctx.temporary(corners.dtype, order.shape);
  compute::cast(ctx, take_along_last(ctx, by_anchor.reshaped({images, total}), order), best);
  for (int i = 0; i < 2; ++i) {
    compute::map(ctx,
                 "shift, growth, low, high, u, v, side, score, extra, smallest, limit => size = high - low + extra;"
                 "centre = u * shift * size + low + size / 2, reach = exp(smaller(v * growth, limit)) * size / 2;"
                 "a = larger(smaller(centre - reach, side - extra), C(0)), b = larger(smaller(centre + reach - extra, "
                 "side - extra), C(0));"
                 "a, b, where(b - a + extra >= smallest, score, -INFINITY)",
                 {moves.at(0, i), moves.at(0, i + 2), priors.at(0, i), priors.at(0, i + 2), scales.at(0, i),
                  scales.at(0, i + 2), ctx.view(image_sizes).sliced(1, 1 - i, 1), best, pixel_offset,
                  std::max(smallest, 1.0F), std::log(1000.0 / 16)},
                 {corners.at(0, i), corners.at(0, i + 2), best});
  }
  if (threshold > 0) compute::suppress(ctx, {corners, best, pixel_offset}, threshold, eta);
  const Temporary places = ctx.temporary(DType::kInt64, best.shape);
  compute::scan(ctx, {}, "score => count = SUM(number(score != -INFINITY)); count", {best}, 1, {places});
  const Temporary survivors = compute::cloned(ctx, places.sliced(1, length - 1, 1));
  compute::map(ctx,
               "score, place, most, survivors, i => where((survivors == 0) & (i == 0), 0, where(place > most, "
               "-INFINITY, score))",
               {best, places, threshold > 0 && most_after > 0 ? most_after : length, survivors,
                Operand::index_along(best.shape, 1)},
               {best});
  compute::map(ctx, "x, survivors => where(survivors == 0, 0, x)", {corners, survivors}, {corners});
  const Temporary found = still_in(ctx, best, counts);
  compute::cast(ctx, take_along_last(ctx, corners.reshaped({4, best.size()}), found.unsqueezed(0)).swapped(0, 1),
                ctx.output(out, scores.dtype(), {found.size(), 4}));
  compute::cast(ctx, take_along_last(ctx, best.flat(), found),
                ctx.output(out_scores, scores.dtype(), {found.size(), 1}).flat());
}

// Sends each box to the level of a feature pyramid that suits its size. `restore` undoes the order that this makes.
void distribute_fpn_proposals(const Context& ctx, In boxes, Maybe box_counts, int lowest, int highest,
                              int reference_level, int reference_size, bool pixel_offset, Outs outs, Outs counts,
                              Out restore) {
  require(box_counts.is_initialized() || !boxes.lod().empty(), "rois_num is missing");
  const View all = ctx.view(boxes);
  const int64_t images = box_counts ? box_counts->numel() : std::ssize(boxes.lod().back()) - 1,
                levels = highest - lowest + 1;
  const Temporary labels = images_of(ctx, images, boxes, box_counts, DType::kInt64);
  compute::map(ctx,
               "x0, y0, x1, y1, long image, long images, extra, size, level, top =>"
               "area = where((x1 < x0) | (y1 < y0), 0, (x1 - x0 + extra) * (y1 - y0 + extra));"
               "fit = floor(log2(divided(square_root(area), size) + C(1e-6)) + level);"
               "CONVERT(long, where(fit > 0, smaller(fit, top), 0)) * images + image",
               {all.at(1, 0), all.at(1, 1), all.at(1, 2), all.at(1, 3), labels, images, pixel_offset, reference_size,
                reference_level - lowest, levels - 1},
               {labels});
  const compute::Groups groups = compute::group_by(ctx, labels, levels * images, compute::Negative::kIsFault);
  compute::cast(ctx, compute::ranks_and_places(ctx, groups).at(0, 1),
                ctx.output(restore, DataType::INT32, {all.shape[0], 1}).flat());
  std::vector<size_t> starts(groups.starts.size());
  ctx.stream().download(starts.data(), {.buffer = groups.starts.buffer, .offset = groups.starts.offset},
                        starts.size() * sizeof(size_t));
  for (int64_t level = 0; level < levels; ++level) {
    std::vector<size_t> ends(starts.begin() + level * images, starts.begin() + (level + 1) * images + 1);
    const size_t first = ends[0];
    for (size_t& end : ends) end -= first;
    const View members = groups.order.sliced(0, static_cast<int64_t>(first), static_cast<int64_t>(ends.back()));
    compute::gather(ctx, compute::select_along(ctx, all, 0, members.unsqueezed(1)),
                    ctx.output(outs.at(level), boxes.dtype(), {members.size(), 4}));
    if (!box_counts) outs[level]->set_lod({ends});
    if (counts.empty() || counts.at(level) == nullptr) continue;
    compute::map(ctx, "start, end => end - start",
                 {groups.starts.sliced(0, level * images, images), groups.starts.sliced(0, level * images + 1, images)},
                 {ctx.output(counts[level], DataType::INT32, {images})});
  }
}

const KernelGroup kNmsKernels([](Registry& registry) {
  registry.add<"nms", nms>(kFloats);
  registry.add<"multiclass_nms3", multiclass_nms>(kFloats);
  registry.add<"matrix_nms", matrix_nms>(kFloats);
  registry.add<"generate_proposals", generate_proposals>(kFloats);
  registry.add<"distribute_fpn_proposals", distribute_fpn_proposals>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
