// The loss of YOLOv3. Each anchor of each cell predicts x, y, width, height, objectness and the classes.

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/indexing/selections.h"

namespace paddle_opencl::plugin {
namespace {

using compute::only_axis;

Temporary table(const Context& ctx, const std::vector<Scalar>& numbers, const Dims& shape) {
  Temporary result = ctx.temporary(DType::kInt32, shape);
  fill_with(ctx, result, numbers);
  return result;
}

class Yolo {
 public:
  Yolo(const Context& ctx, In x, In boxes, In labels, Maybe weights, Ints anchors, Ints used, int classes,
       int downsample, bool smooth)
      : ctx_(ctx),
        boxes_(ctx.view(boxes)),
        labels_(ctx.view(labels)),
        weights_(ctx.view_or(weights, labels_.shape, 1)),
        all_anchors_(anchors),
        used_(used),
        side_(x.dims()[2]),
        pixels_(side_ * downsample),
        classes_(classes),
        smoothing_(smooth ? std::min(1.0 / classes, 1.0 / 40) : 0),
        math_(math_type(dtype_of(x.dtype()))),
        fields_(split(ctx.view(x))) {
    std::vector<Scalar> sizes;
    for (const int i : used) sizes.insert(sizes.end(), {anchors.at(2L * i), anchors.at(2L * i + 1)});
    anchors_ = table(ctx, sizes, {std::ssize(used), 2});
  }

  // [image, anchor, field, cell]
  View split(const View& x) const { return x.reshaped({x.shape[0], std::ssize(used_), 5 + classes_, side_ * side_}); }
  View objectness() const { return fields_.at(2, 4); }

  // For each true box, which of this layer's anchors has the most similar shape of all anchors, or -1.
  void match(const View& matches) const {
    const int64_t count = std::ssize(all_anchors_) / 2;
    std::vector<Scalar> places(count, -1);
    for (int64_t i = std::ssize(used_) - 1; i >= 0; --i) places.at(used_[i]) = i;
    const Temporary sizes = table(ctx_, {all_anchors_.begin(), all_anchors_.end()}, {count, 2});
    const Temporary best = ctx_.temporary(DType::kInt64, {matches.shape[0], matches.shape[1], 1});
    compute::reduce(ctx_,
                    "w, h, a, b, pixels, long i => top, first = ARGMAX(smaller(w * pixels, a) * smaller(h * pixels, b) "
                    "/ (w * h * square(pixels) + a * b), i); first",
                    {boxes_.sliced(2, 2, 1).broadcast_to({best.shape[0], best.shape[1], count}), boxes_.sliced(2, 3, 1),
                     sizes.at(1, 0), sizes.at(1, 1), pixels_, Operand::index_along({count}, 0)},
                    only_axis(2), {.per_row = {best}});
    compute::map(ctx_, "w, h, place => where((w < C(1e-6)) | (h < C(1e-6)), -1, place)",
                 {boxes_.at(2, 2), boxes_.at(2, 3),
                  compute::take_along_last(ctx_, table(ctx_, places, {count}), best.flat()).reshaped(matches.shape)},
                 {matches});
  }

  // The weight of the true box that each prediction answers for; or else -1 if it overlaps one by more than
  // `threshold`, and 0 if not.
  void weigh(const View& matches, double threshold, double scale, const View& out) const {
    const Dims shape{out.shape[0], out.shape[1], side_, side_};
    const Temporary edges = ctx_.temporary(math_, {4, shape[0], 1, shape[1] * side_ * side_});
    for (int i = 0; i < 2; ++i) {
      compute::map(
          ctx_,
          "t, size, anchor, cell, side, pixels, scale => centre = (cell + sigmoid(t) * scale - (scale - 1) / 2) / side;"
          "reach = exp(size) * anchor / (2 * pixels); centre - reach, centre + reach",
          {fields_.at(2, i).split(2, side_), fields_.at(2, i + 2).split(2, side_),
           anchors_.at(1, i).unsqueezed(1).unsqueezed(2), Operand::index_along(shape, 3 - i), side_, pixels_, scale},
          {edges.at(0, i).reshaped(shape), edges.at(0, i + 2).reshaped(shape)});
    }
    const auto truth = [&](int i) { return boxes_.sliced(2, i, 1); };
    const Dims pairs{shape[0], boxes_.shape[1], edges.shape[3]};
    // i / (a + b - i) > t, where i is the intersection, without a quotient.
    compute::reduce(
        ctx_,
        "order, x0, y0, x1, y1, x, y, w, h, t => near = MAX(number((w >= C(1e-6)) & (h >= C(1e-6)) & ((1 + t) *"
        "larger(smaller(x1, x + w / 2) - larger(x0, x - w / 2), C(0)) * larger(smaller(y1, y + h / 2) - larger(y0, y - "
        "h / 2), C(0))"
        "> t * ((x1 - x0) * (y1 - y0) + w * h)))); where(near > 0, -1, 0)",
        {Operand::position(pairs, compute::dense_strides(pairs)), edges.at(0, 0), edges.at(0, 1), edges.at(0, 2),
         edges.at(0, 3), truth(0), truth(1), truth(2), truth(3), threshold},
        only_axis(1), {.per_row = {out.reshaped({shape[0], 1, pairs[2]})}}, math_);
    const Temporary weights = ctx_.temporary(out.dtype, {shape[0], boxes_.shape[1], 1});
    compute::map(ctx_, "weight => weight", {weights_}, {weights.at(2, 0)}, math_);
    compute::scatter(ctx_, answering(out.reshaped({shape[0], shape[1], 1, side_ * side_}), matches), weights);
  }

  // The fields [image, true box, field] of the prediction that answers for each true box.
  compute::Selection answering(const View& fields, const View& matches) const {
    const Temporary cells = ctx_.temporary(DType::kInt64, matches.shape);
    compute::map(ctx_,
                 "x, y, match, side, faults => used = CONVERT(long, match) >= 0, n = CONVERT(long, side);"
                 "i = CONVERT(long, y * side), j = CONVERT(long, x * side); (check_index(faults, i, n, used) & "
                 "check_index(faults, j, n, used)) ? i * n + j : -1",
                 {boxes_.at(2, 0), boxes_.at(2, 1), matches, side_, Operand::faults()}, {cells});
    const std::array<compute::Subscript, 2> subscripts{{{matches.unsqueezed(2), fields.shape[1], fields.strides[1]},
                                                        {cells.unsqueezed(2), fields.shape[3], fields.strides[3]}}};
    return compute::select(ctx_, fields.sliced(1, 0, 1).at(3, 0), subscripts, compute::Negative::kSelectsNothing);
  }

  // Runs a formula of on_field() on each of those fields.
  Temporary on_answers(compute::Formula formula, const View& matches, const Operand& scale) const {
    const compute::Selection chosen = answering(fields_, matches);
    const Temporary picked = ctx_.temporary(fields_.dtype, chosen.shape());
    compute::gather(ctx_, chosen, picked);
    const Temporary sizes = ctx_.temporary(anchors_.dtype, {matches.size(), 2});
    compute::gather(
        ctx_,
        compute::select_along(ctx_, anchors_, 0, matches.flat().unsqueezed(1), compute::Negative::kSelectsNothing),
        sizes);
    Temporary terms = ctx_.temporary(math_, picked.shape);
    const Operand field = Operand::index_along(picked.shape, 2);
    compute::map(ctx_, "f, label, smoothing => where(f - 5 == label, 1 - smoothing, smoothing)",
                 {field, labels_.unsqueezed(2), smoothing_}, {terms}, math_);
    compute::map(
        ctx_, "centre, size, anchor, side, pixels => centre * side - trunc(centre * side), log(size * pixels / anchor)",
        {boxes_.sliced(2, 0, 2), boxes_.sliced(2, 2, 2), sizes.reshaped({matches.shape[0], matches.shape[1], 2}), side_,
         pixels_},
        {terms.sliced(2, 0, 2), terms.sliced(2, 2, 2)});
    Operand weights = weights_;
    if (weights.is_tensor()) weights.view = weights.view.unsqueezed(2);
    compute::map(
        ctx_, formula,
        {picked, terms, field, boxes_.sliced(2, 2, 1), boxes_.sliced(2, 3, 1), weights, matches.unsqueezed(2), scale},
        {terms});
    return terms;
  }

 private:
  const Context& ctx_;
  View boxes_, labels_;
  Operand weights_;
  Ints all_anchors_;
  Ints used_;
  int64_t side_, pixels_, classes_;
  double smoothing_;
  DType math_;
  View fields_;
  Temporary anchors_;
};

// Small boxes count more. Sizes have an absolute error, and all else a cross entropy.
compute::Formula on_field(std::string_view of_size, std::string_view of_logit) {
  return std::string_view(
      fmt::format("x, target, f, w, h, weight, match, scale => where((match < 0) | (f == 4), 0, scale * weight * "
                  "where(f < 4, 2 - w * h, 1) *"
                  "where((f == 2) | (f == 3), {}, {}))",
                  of_size, of_logit));
}

void yolo_loss(const Context& ctx, In x, In boxes, In labels, Maybe weights, Ints anchors, Ints used, int classes,
               float threshold, int downsample, bool smooth, float scale, Out loss, Out out_objects, Out out_matches) {
  static const compute::Formula kLoss = on_field("fabs(x - target)", "softplus(x) - x * target");
  const Yolo yolo(ctx, x, boxes, labels, weights, anchors, used, classes, downsample, smooth);
  const int64_t images = x.dims()[0];
  const View matches = ctx.output(out_matches, DataType::INT32, {images, boxes.dims()[1]});
  const View objects = ctx.output(out_objects, x.dtype(), {images, std::ssize(used), x.dims()[2], x.dims()[3]});
  const View to = ctx.output(loss, x.dtype(), {images});
  if (to.empty()) return;
  yolo.match(matches);
  yolo.weigh(matches, threshold, scale, objects);
  const Temporary terms = yolo.on_answers(kLoss, matches, 1), sums = ctx.temporary(terms.dtype, {images, 1, 1});
  compute::sum_to(ctx, terms, sums);
  compute::reduce(ctx,
                  "x, object, rest => total = SUM(where(object > C(1e-5), softplus(-x) * object, where(object > "
                  "C(-0.5), softplus(x), 0))); total + rest",
                  {yolo.objectness(), objects.reshaped(yolo.objectness().shape), sums}, compute::axes_from(1, 3),
                  {.per_row = {to.reshaped(sums.shape)}});
}

// True boxes that share a prediction both add to its gradient.
void yolo_loss_grad(const Context& ctx, In x, In boxes, In labels, Maybe weights, In objects, In given_matches,
                    In dloss, Ints anchors, Ints used, int classes, float /*threshold*/, int downsample, bool smooth,
                    float /*scale*/, Out dx, Out dboxes, Out /*dlabels*/, Out dweights) {
  static const compute::Formula kSlope = on_field("where(x > target, 1, -1)", "sigmoid(x) - target");
  if (dboxes != nullptr) ctx.zeros(dboxes, boxes.dtype(), boxes);
  if (dweights != nullptr && weights) ctx.zeros(dweights, weights->dtype(), *weights);
  if (dx == nullptr) return;
  const Yolo yolo(ctx, x, boxes, labels, weights, anchors, used, classes, downsample, smooth);
  const View to = yolo.split(ctx.zeros(dx, x.dtype(), x)), matches = ctx.view(given_matches),
             scale = ctx.view(dloss).reshaped({to.shape[0], 1, 1});
  if (to.empty()) return;
  add_to_zeros(ctx, yolo.answering(to, matches),
               compute::with_dtype(ctx, yolo.on_answers(kSlope, matches, scale), to.dtype));
  compute::map(
      ctx, "x, object, d => d * where(object > C(1e-5), -sigmoid(-x) * object, where(object > C(-0.5), sigmoid(x), 0))",
      {yolo.objectness(), ctx.view(objects).reshaped(yolo.objectness().shape), scale}, {to.at(2, 4)});
}

const KernelGroup kYoloKernels([](Registry& registry) {
  registry.add<"yolo_loss", yolo_loss>(kFloats);
  registry.add<"yolo_loss_grad", yolo_loss_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
