#include "compute/detection/yolo.h"

#include "compute/copy/cast.h"
#include "compute/detection/yolo.formula.h"
#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

void decode_yolo(const Target& target, const YoloDecoding& form, const View& x, const View& image_sizes,
                 const View& boxes, const View& scores) {
  const int64_t count = std::ssize(form.anchors) / 2;
  const View fields = x.sliced(1, form.iou_factor ? count : 0, count * (5 + form.classes)).split(1, count);
  const Dims cells = fields.at(2, 0).shape;
  const auto by_cell = [&](const View& rows) {
    return rows.reshaped({cells[0], count, cells[2], cells[3], rows.shape[2]});
  };
  const Temporary confidence =
      mapped(target,
             form.iou_factor ? "c, iou, factor => power(sigmoid(c), 1 - factor) * power(sigmoid(iou), factor)"
                             : "c, iou, factor => sigmoid(c)",
             {fields.at(2, 4), x.sliced(1, 0, count), form.iou_factor.value_or(0)}, math_type(x.dtype));
  map(target, "x, confidence, threshold => where(confidence < threshold, 0, confidence * sigmoid(x))",
      {fields.sliced(2, 5, form.classes), confidence.unsqueezed(2), form.threshold}, {by_cell(scores).moved(4, 2)});
  const Temporary anchors = target.upload(DType::kInt32, {count, 1, 1, 2}, form.anchors);
  for (int axis = 0; axis < 2; ++axis) {
    map(target,
        formulas::yolo_box{.logit = fields.at(2, axis),
                           .log_size = fields.at(2, axis + 2),
                           .anchor = anchors.at(3, axis),
                           .cell = Operand::index_along(cells, 3 - axis),
                           .cells = cells[3 - axis],
                           .image_size = image_sizes.reshaped({cells[0], 1, 1, 1, 2}).at(4, 1 - axis),
                           .scale = form.scale,
                           .downsample = form.downsample,
                           .clips = form.clips,
                           .confidence = confidence,
                           .threshold = form.threshold},
        {.low = by_cell(boxes).at(4, axis), .high = by_cell(boxes).at(4, axis + 2)});
  }
}

YoloLoss::YoloLoss(const Target& target, Layer layer, const View& x, Truth truth)
    : target_(target),
      layer_(std::move(layer)),
      truth_(std::move(truth)),
      side_(x.shape[2]),
      pixels_(side_ * layer_.downsample),
      math_(math_type(x.dtype)),
      fields_(by_field(x)) {
  std::vector<int> sizes;
  for (const int64_t i : layer_.anchors)
    sizes.insert(sizes.end(), {layer_.all_anchors.at(2 * i), layer_.all_anchors.at(2 * i + 1)});
  anchors_ = target.upload(DType::kInt32, {std::ssize(layer_.anchors), 2}, sizes);
}

void YoloLoss::forward(double ignore_threshold, double scale, const View& matches, const View& objects,
                       const View& loss) const {
  if (loss.empty()) return;
  match(matches);
  weigh(matches, ignore_threshold, scale, objects);
  const Temporary sums = target_.temporary(math_, {loss.size(), 1, 1});
  sum_to(target_, on_responsible(formulas::yolo_field_loss::definition(), matches, 1), sums);
  const View objectness = fields_.at(2, 4);
  reduce(target_,
         formulas::objectness_loss{.x = objectness, .weight = objects.reshaped(objectness.shape), .other_losses = sums},
         axes_from(1, 3), {.loss = loss.reshaped(sums.shape)});
}

void YoloLoss::backward(const View& matches, const View& objects, const View& dloss, const View& dx) const {
  if (dx.empty()) return;
  const View to = by_field(dx), by_image = dloss.reshaped({dx.shape[0], 1, 1}), objectness = fields_.at(2, 4);
  add_to_zeros(target_, responsible(to, matches),
               with_dtype(target_, on_responsible(formulas::yolo_field_loss::grad(), matches, by_image), to.dtype));
  map(target_,
      formulas::objectness_loss_grad{.x = objectness, .weight = objects.reshaped(objectness.shape), .dloss = by_image},
      {.dx = to.at(2, 4)});
}

View YoloLoss::by_field(const View& x) const {
  return x.reshaped({x.shape[0], std::ssize(layer_.anchors), 5 + layer_.classes, side_ * side_});
}

void YoloLoss::match(const View& matches) const {
  const int64_t count = std::ssize(layer_.all_anchors) / 2;
  std::vector<int> places(count, -1);
  for (int i = static_cast<int>(layer_.anchors.size()) - 1; i >= 0; --i) places.at(layer_.anchors[i]) = i;
  const Temporary sizes = target_.upload(DType::kInt32, {count, 2}, layer_.all_anchors);
  const Temporary best = target_.temporary(DType::kInt64, {matches.shape[0], matches.shape[1], 1});
  reduce(
      target_,
      formulas::best_anchor{.width = truth_.boxes.sliced(2, 2, 1).broadcast_to({best.shape[0], best.shape[1], count}),
                            .height = truth_.boxes.sliced(2, 3, 1),
                            .anchor_width = sizes.at(1, 0),
                            .anchor_height = sizes.at(1, 1),
                            .pixels = pixels_,
                            .anchor = Operand::index_along({count}, 0)},
      only_axis(2), {.anchor = best});
  const Temporary place = take_along_last(target_, target_.upload(DType::kInt32, {count}, places), best.flat());
  map(target_, "width, height, place => where((width < 1e-6) | (height < 1e-6), -1, place)",
      {truth_.boxes.at(2, 2), truth_.boxes.at(2, 3), place.reshaped(matches.shape)}, {matches});
}

void YoloLoss::weigh(const View& matches, double threshold, double scale, const View& objects) const {
  const Dims shape{objects.shape[0], objects.shape[1], side_, side_};
  const Temporary edges = target_.temporary(math_, {4, shape[0], 1, shape[1] * side_ * side_});
  for (int i = 0; i < 2; ++i) {
    map(target_,
        formulas::yolo_extent{.logit = fields_.at(2, i).split(2, side_),
                              .log_size = fields_.at(2, i + 2).split(2, side_),
                              .anchor = anchors_.at(1, i).unsqueezed(1).unsqueezed(2),
                              .cell = Operand::index_along(shape, 3 - i),
                              .cells = side_,
                              .pixels = pixels_,
                              .scale = scale},
        {.low = edges.at(0, i).reshaped(shape), .high = edges.at(0, i + 2).reshaped(shape)});
  }
  const auto truth = [&](int i) { return truth_.boxes.sliced(2, i, 1); };
  const Dims pairs{shape[0], truth_.boxes.shape[1], edges.shape[3]};
  reduce(target_,
         formulas::ignored_prediction{.order = Operand::position(pairs, dense_strides(pairs)),
                                      .left = edges.at(0, 0),
                                      .top = edges.at(0, 1),
                                      .right = edges.at(0, 2),
                                      .bottom = edges.at(0, 3),
                                      .x = truth(0),
                                      .y = truth(1),
                                      .width = truth(2),
                                      .height = truth(3),
                                      .threshold = threshold},
         only_axis(1), {.weight = objects.reshaped({shape[0], 1, pairs[2]})}, math_);
  const Temporary weights = target_.temporary(objects.dtype, {shape[0], truth_.boxes.shape[1], 1});
  map(target_, "weight => weight", {truth_.weights}, {weights.at(2, 0)}, math_);
  scatter(target_, responsible(objects.reshaped({shape[0], shape[1], 1, side_ * side_}), matches), weights);
}

Selection YoloLoss::responsible(const View& fields, const View& matches) const {
  const Temporary cells =
      mapped(target_,
             formulas::responsible_cell{
                 .x = truth_.boxes.at(2, 0), .y = truth_.boxes.at(2, 1), .anchor = matches, .cells = side_},
             DType::kInt64);
  const std::array<Subscript, 2> subscripts{{{matches.unsqueezed(2), fields.shape[1], fields.strides[1]},
                                             {cells.unsqueezed(2), fields.shape[3], fields.strides[3]}}};
  return select(target_, fields.sliced(1, 0, 1).at(3, 0), subscripts, Negative::kSelectsNothing);
}

Temporary YoloLoss::on_responsible(Formula formula, const View& matches, const Operand& dloss) const {
  const Temporary picked = gathered(target_, responsible(fields_, matches));
  const Temporary sizes =
      gathered(target_, select_along(target_, anchors_, 0, matches.flat().unsqueezed(1), Negative::kSelectsNothing));
  Temporary terms = target_.temporary(math_, picked.shape);
  const Operand field = Operand::index_along(picked.shape, 2);
  const double smoothing = layer_.smooths_labels ? std::min(1 / static_cast<double>(layer_.classes), 1.0 / 40) : 0;
  map(target_, "field, label, smoothing => where(field - 5 == label, 1 - smoothing, smoothing)",
      {field, truth_.labels.unsqueezed(2), smoothing}, {terms}, math_);
  map(target_,
      formulas::yolo_target{.centre = truth_.boxes.sliced(2, 0, 2),
                            .size = truth_.boxes.sliced(2, 2, 2),
                            .anchor = sizes.reshaped({matches.shape[0], matches.shape[1], 2}),
                            .cells = side_,
                            .pixels = pixels_},
      {.offset = terms.sliced(2, 0, 2), .log_size = terms.sliced(2, 2, 2)});
  Operand weights = truth_.weights;
  if (weights.is_tensor()) weights.view = weights.view.unsqueezed(2);
  map(target_,
      formulas::yolo_field_loss{.x = picked,
                                .target = terms,
                                .field = field,
                                .width = truth_.boxes.sliced(2, 2, 1),
                                .height = truth_.boxes.sliced(2, 3, 1),
                                .weight = weights,
                                .anchor = matches.unsqueezed(2),
                                .dloss = dloss,
                                .formula = formula},
      {.value = terms});
  return terms;
}

}  // namespace paddle_opencl::compute
