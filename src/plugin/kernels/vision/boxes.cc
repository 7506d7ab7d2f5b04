// The boxes of object detectors.

#include <cmath>

#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// The four numbers of each box, for one of the two axes: corners, or a centre and a size.
std::pair<View, View> along(const View& boxes, int axis) {
  return {boxes.at(boxes.rank() - 1, axis), boxes.at(boxes.rank() - 1, axis + 2)};
}

void box_coder(const Context& ctx, In priors, Maybe prior_variances, In targets, Text code, bool normalized, int axis,
               Floats variances, Out out) {
  const bool encodes = code == "encode_center_size";
  require(encodes || code == "decode_center_size", "there is no code_type '{}'", code);
  require(variances.empty() || variances.size() == 4, "needs 4 variances, but got {}", variances);
  const View target = encodes ? ctx.view(targets).unsqueezed(1) : ctx.view(targets);
  const auto placed = [&](In tensor) { return ctx.view(tensor).unsqueezed(encodes || axis == 0 ? 0 : 1); };
  const View to = ctx.output(out, targets.dtype(), compute::broadcast_shapes(target.shape, placed(priors).shape));
  const auto variance = [&](int i) {
    return prior_variances ? Operand(placed(*prior_variances).at(2, i)) : Operand(variances.empty() ? 1 : variances[i]);
  };
  for (int i = 0; i < 2; ++i) {
    const auto [a, b] = along(target, i);
    const auto [low, high] = along(placed(priors), i);
    compute::map(
        ctx,
        encodes ? "a, b, low, high, u, v, extra => size = high - low + extra;"
                  "((a + b) / 2 - (low + size / 2)) / size / u, log(fabs((b - a + extra) / size)) / v"
                : "a, b, low, high, u, v, extra => size = high - low + extra, centre = u * a * size + low + size / 2;"
                  "reach = exp(v * b) * size / 2; centre - reach, centre + reach - extra",
        {a, b, low, high, variance(i), variance(i + 2), !normalized}, {to.at(2, i), to.at(2, i + 2)});
  }
}

// The width and height of each box at a position.
std::vector<Scalar> prior_sizes(Floats least, Floats most, Floats given_ratios, bool flip, bool squares_first) {
  require(most.empty() || most.size() == least.size(), "min_sizes {} and max_sizes {} differ in length", least, most);
  std::vector<float> ratios;
  for (const float ratio : given_ratios) {
    const auto is_close = [&](float other) { return std::abs(ratio - other) < 1e-6; };
    if (is_close(1) || std::ranges::any_of(ratios, is_close)) continue;
    ratios.push_back(ratio);
    if (flip) ratios.push_back(1 / ratio);
  }
  std::vector<Scalar> sizes;
  const auto add = [&](double side, double ratio) {
    sizes.insert(sizes.end(), {side * std::sqrt(ratio), side / std::sqrt(ratio)});
  };
  for (size_t i = 0; i < least.size(); ++i) {
    add(least[i], 1);
    if (squares_first && !most.empty()) add(std::sqrt(least[i] * most[i]), 1);
    for (const float ratio : ratios) add(least[i], ratio);
    if (!squares_first && !most.empty()) add(std::sqrt(least[i] * most[i]), 1);
  }
  return sizes;
}

void prior_box(const Context& ctx, In features, In image, Floats least, Floats most, Floats ratios, Floats variances,
               bool flip, bool clip, float step_x, float step_y, float offset, bool squares_first, Out out,
               Out out_variances) {
  const std::vector<Scalar> listed = prior_sizes(least, most, ratios, flip, squares_first);
  const Temporary sizes = ctx.temporary(math_type(dtype_of(features.dtype())), {std::ssize(listed) / 2, 2});
  fill_with(ctx, sizes, listed);
  const View to = ctx.output(out, features.dtype(), {features.dims()[2], features.dims()[3], sizes.shape[0], 4});
  for (int i = 0; i < 2; ++i) {
    const auto [low, high] = along(to, i);
    const auto side = static_cast<double>(image.dims()[3 - i]);
    const double step =
        step_x == 0 || step_y == 0 ? side / static_cast<double>(to.shape[1 - i]) : (i == 0 ? step_x : step_y);
    compute::map(ctx,
                 "size, cell, offset, step, side, clips => low = ((cell + offset) * step - size / 2) / side, high = "
                 "low + size / side;"
                 "where(clips != 0, clip(low, C(0), C(1)), low), where(clips != 0, clip(high, C(0), C(1)), high)",
                 {sizes.at(1, i), Operand::index_along(low.shape, 1 - i), offset, step, side, clip}, {low, high});
  }
  require(variances.size() == 4, "needs 4 variances, but got {}", variances);
  const View repeated = ctx.output(out_variances, features.dtype(), to.shape);
  for (int i = 0; i < 4; ++i) fill_with(ctx, repeated.at(3, i), variances[i]);
}

// Each anchor predicts x, y, width, height, confidence and the classes. With `iou_aware`, each one's IoU comes first.
void yolo_box(const Context& ctx, In x, In image_sizes, Ints anchors, int classes, float threshold, int downsample,
              bool clip, float scale, bool iou_aware, float iou_factor, Out out_boxes, Out out_scores) {
  const View all = ctx.view(x);
  const int64_t count = std::ssize(anchors) / 2;
  const View fields = all.sliced(1, iou_aware ? count : 0, count * (5 + classes)).split(1, count);
  const Dims cells = fields.at(2, 0).shape;
  const auto by_cell = [&](Out out, int64_t numbers) {
    return ctx.output(out, x.dtype(), {cells[0], count * cells[2] * cells[3], numbers})
        .reshaped({cells[0], count, cells[2], cells[3], numbers});
  };
  const Temporary confidence = ctx.temporary(math_type(all.dtype), cells);
  compute::map(ctx,
               iou_aware ? "c, iou, factor => power(sigmoid(c), 1 - factor) * power(sigmoid(iou), factor)"
                         : "c, iou, factor => sigmoid(c)",
               {fields.at(2, 4), all.sliced(1, 0, count), iou_factor}, {confidence});
  compute::map(ctx, "x, confidence, threshold => where(confidence < threshold, 0, confidence * sigmoid(x))",
               {fields.sliced(2, 5, classes), confidence.unsqueezed(2), threshold},
               {by_cell(out_scores, classes).moved(4, 2)});

  const Temporary anchor_sizes = ctx.temporary(DType::kInt32, {count, 1, 1, 2});
  fill_with(ctx, anchor_sizes, std::vector<Scalar>(anchors.begin(), anchors.end()));
  const View boxes = by_cell(out_boxes, 4);
  for (int i = 0; i < 2; ++i) {
    compute::map(
        ctx,
        "t, size, anchor, cell, cells, side, scale, downsample, clips, confidence, threshold =>"
        "centre = (cell + sigmoid(t) * scale - (scale - 1) / 2) * side / cells;"
        "reach = exp(size) * anchor * side / (2 * downsample * cells);"
        "where(confidence < threshold, 0, where(clips != 0, larger(centre - reach, C(0)), centre - reach)),"
        "where(confidence < threshold, 0, where(clips != 0, smaller(centre + reach, side - 1), centre + reach))",
        {fields.at(2, i), fields.at(2, i + 2), anchor_sizes.at(3, i), Operand::index_along(cells, 3 - i), cells[3 - i],
         ctx.view(image_sizes).reshaped({cells[0], 1, 1, 1, 2}).at(4, 1 - i), scale, downsample, clip, confidence,
         threshold},
        {boxes.at(4, i), boxes.at(4, i + 2)});
  }
}

const KernelGroup kBoxesKernels([](Registry& registry) {
  registry.add<"box_coder", box_coder>(kFloats);
  registry.add<"prior_box", prior_box>(kFloats);
  registry.add<"yolo_box", yolo_box>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
