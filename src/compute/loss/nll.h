#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The negative log-likelihood of log-probabilities [samples, classes, ...].
class NllLoss {
 public:
  // `labels` has one for each sample of an input of this shape.
  NllLoss(const Target& target, const Dims& shape, DType dtype, const View& labels, const Output& class_weights,
          int64_t ignored);

  // The mean divides by the total weight.
  enum class Reduction : uint8_t { kNone, kSum, kMean };
  void forward(Reduction reduction, const View& x, const View& loss, const View& total_weight) const;
  void backward(Reduction reduction, const View& total_weight, const View& dloss, const View& dx) const;

 private:
  const Target& target_;
  // These have size 1 on the axis of classes. Ignored samples have -1 and 0.
  Temporary classes_, weights_;
};

}  // namespace paddle_opencl::compute
