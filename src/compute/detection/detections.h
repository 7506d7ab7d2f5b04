#pragma once

#include <vector>

#include "compute/detection/suppression.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// The boxes that a detector reports: the best of each class of each image, of which suppression then puts some out.
class Detections {
 public:
  struct Limits {
    double least_score;
    int background;  // a class that is left out
    int64_t most;    // for each class; negative for all
  };
  enum class Order : uint8_t { kByScore, kByClassAndScore, kByClassAndRow };
  // Those that are left, of all images in turn.
  struct Kept {
    Temporary scores, places, rows;  // their places in this object's lists, and their rows among the given boxes
  };

  // All classes share the boxes [images, boxes, 4], and `scores` is [images, classes, boxes].
  static Detections of_shared_boxes(const Target& target, const View& boxes, const View& scores, const Limits& limits);
  // Each class has boxes of its own, [boxes, classes, 4]. `bounds` has the first box of each image, and then the end.
  static Detections of_own_boxes(const Target& target, const View& boxes, const View& scores,
                                 const std::vector<int64_t>& bounds, const Limits& limits);

  int64_t images() const { return images_; }
  Candidates candidates(bool pixel_offset) const;
  // Each image's best `most`, or all if that is negative. `counts` gets their number for each image. It waits.
  Kept keep(int64_t most, Order order, const Output& counts) const;
  // A row of the class, the score and the corners for each.
  void write(const Kept& kept, const View& to) const;

 private:
  // `scores` is [images, classes, boxes], and `rows` tells which of all `boxes` each is, or -1.
  Detections(const Target& target, const View& boxes, const View& scores, const Operand& rows, const Limits& limits);

  const Target& target_;
  View boxes_;
  int64_t images_, classes_, length_;
  Temporary scores_, rows_, corners_;
};

}  // namespace paddle_opencl::compute
