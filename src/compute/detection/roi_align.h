#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Regions of interest in a batch of images [images, channels, height, width].
struct RoiAlign {
  View boxes;          // [boxes, 4]
  View images;         // which image each lies in, in the math type
  double scale;        // from the boxes' pixels to the images'
  int sampling_ratio;  // the samples across a bin; if it is not positive, one for each pixel
  bool aligned;        // whether pixels' centres lie at half-integers
};

// y is [boxes, channels, bin rows, bin columns], and each bin is the mean of its samples.
void roi_align(const Target& target, const RoiAlign& form, const View& x, const View& y);
// Adds to `dx`.
void roi_align_grad(const Target& target, const RoiAlign& form, const View& dy, const View& dx);

}  // namespace paddle_opencl::compute
