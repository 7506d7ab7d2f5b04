#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

void softmax(const Target& target, const View& x, int axis, const View& y);
// Along the last axis: of x + mask, and of each row of a matrix up to its diagonal.
void masked_softmax(const Target& target, const View& x, const View& mask, const View& y);
void causal_softmax(const Target& target, const View& x, const View& y);
void softmax_grad(const Target& target, const View& y, const View& dy, int axis, const View& dx);
void log_softmax(const Target& target, const View& x, int axis, const View& y);
void log_softmax_grad(const Target& target, const View& y, const View& dy, int axis, const View& dx);

struct CrossEntropy {
  int axis;
  bool from_logits;  // or else from probabilities
  bool soft_labels;  // a weight for each class, or else one class number for each row
  int64_t ignored;   // rows with this class number have no loss
};

// Losses and class numbers have size 1 along the axis. A class number out of range is reported to the stream.
void cross_entropy(const Target& target, const CrossEntropy& form, const View& x, const View& labels,
                   const View& probabilities, const View& loss);
void cross_entropy_grad(const Target& target, const CrossEntropy& form, const View& probabilities, const View& labels,
                        const View& loss_grad, const View& dx);

}  // namespace paddle_opencl::compute
