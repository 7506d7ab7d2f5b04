#include "compute/detection/yolo.h"

#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

void yolo_box(const Context& ctx, In x, In image_sizes, Ints anchors, int classes, float threshold, int downsample,
              bool clip, float scale, bool iou_aware, float iou_factor, Out boxes, Out scores) {
  const View from = ctx.view(x);
  const int64_t rows = std::ssize(anchors) / 2 * from.shape[2] * from.shape[3];
  compute::decode_yolo(ctx,
                       {.anchors = anchors,
                        .classes = classes,
                        .downsample = downsample,
                        .threshold = threshold,
                        .scale = scale,
                        .clips = clip,
                        .iou_factor = iou_aware ? std::optional<double>(iou_factor) : std::nullopt},
                       from, ctx.view(image_sizes), ctx.output(boxes, x.dtype(), {from.shape[0], rows, 4}),
                       ctx.output(scores, x.dtype(), {from.shape[0], rows, classes}));
}

compute::YoloLoss::Truth truth_of(const Context& ctx, In boxes, In labels, Maybe weights) {
  return {.boxes = ctx.view(boxes), .labels = ctx.view(labels), .weights = ctx.view_or(weights, shape_of(labels), 1)};
}

void yolo_loss(const Context& ctx, In x, In boxes, In labels, Maybe weights, Ints anchors, Ints used, int classes,
               float threshold, int downsample, bool smooth, float scale, Out loss, Out objects, Out matches) {
  const int64_t images = x.dims()[0];
  compute::YoloLoss(ctx, {anchors, used, classes, downsample, smooth}, ctx.view(x),
                    truth_of(ctx, boxes, labels, weights))
      .forward(threshold, scale, ctx.output(matches, DataType::INT32, {images, boxes.dims()[1]}),
               ctx.output(objects, x.dtype(), {images, std::ssize(used), x.dims()[2], x.dims()[3]}),
               ctx.output(loss, x.dtype(), {images}));
}

void yolo_loss_grad(const Context& ctx, In x, In boxes, In labels, Maybe weights, In objects, In matches, In dloss,
                    Ints anchors, Ints used, int classes, float /*threshold*/, int downsample, bool smooth,
                    float /*scale*/, Out dx, Out dboxes, Out /*dlabels*/, Out dweights) {
  if (dboxes != nullptr) ctx.zeros(dboxes, boxes.dtype(), boxes);
  if (dweights != nullptr && weights) ctx.zeros(dweights, weights->dtype(), *weights);
  if (dx == nullptr) return;
  compute::YoloLoss(ctx, {anchors, used, classes, downsample, smooth}, ctx.view(x),
                    truth_of(ctx, boxes, labels, weights))
      .backward(ctx.view(matches), ctx.view(objects), ctx.view(dloss), ctx.zeros(dx, x.dtype(), x));
}

const KernelGroup kYoloKernels([](Registry& registry) {
  registry.add<"yolo_box", yolo_box>(kFloats);
  registry.add<"yolo_loss", yolo_loss>(kFloats);
  registry.add<"yolo_loss_grad", yolo_loss_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
