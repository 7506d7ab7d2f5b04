#pragma once

#include <vector>

#include "compute/formula/formula.h"
#include "compute/index/selection.h"

namespace paddle_opencl::compute {

// Turns the predictions of one layer of YOLOv3 into boxes. yolo.formula has the maths.
struct YoloDecoding {
  std::vector<int> anchors;  // a width and a height for each
  int64_t classes, downsample;
  double threshold, scale;
  bool clips;
  std::optional<double> iou_factor;  // with it, x has each anchor's predicted IoU first
};
// x is [images, anchors * fields, rows, columns], and image_sizes [images, 2]. Both results are dense, and have a row
// for each anchor of each cell.
void decode_yolo(const Target& target, const YoloDecoding& form, const View& x, const View& image_sizes,
                 const View& boxes, const View& scores);

// The loss of one such layer, on square images.
class YoloLoss {
 public:
  struct Layer {
    std::vector<int> all_anchors;  // of all layers: a width and a height for each
    std::vector<int> anchors;      // which of those this one has
    int64_t classes, downsample;
    bool smooths_labels;
  };
  struct Truth {
    View boxes;  // [images, boxes, 4]
    View labels;
    Operand weights;
  };

  YoloLoss(const Target& target, Layer layer, const View& x, Truth truth);

  // The gradient needs `matches` [images, boxes] and `objects` [images, anchors, rows, columns].
  void forward(double ignore_threshold, double scale, const View& matches, const View& objects, const View& loss) const;
  // `dx` starts as zeros. True boxes that share a prediction both add to its gradient.
  void backward(const View& matches, const View& objects, const View& dloss, const View& dx) const;

 private:
  // As [image, anchor, field, cell].
  View by_field(const View& x) const;
  // For each true box, which of this layer's anchors has the most similar shape of all anchors, or -1.
  void match(const View& matches) const;
  // The weight of the true box that each prediction answers for; or else -1 if it overlaps one by more than
  // `threshold`, and 0 if not.
  void weigh(const View& matches, double threshold, double scale, const View& objects) const;
  // The fields [image, true box, field] of the prediction that answers for each true box.
  Selection responsible(const View& fields, const View& matches) const;
  // Runs a variant of yolo_field_loss on each of those fields.
  Temporary on_responsible(Formula formula, const View& matches, const Operand& dloss) const;

  const Target& target_;
  Layer layer_;
  Truth truth_;
  int64_t side_, pixels_;
  DType math_;
  View fields_;
  Temporary anchors_;
};

}  // namespace paddle_opencl::compute
