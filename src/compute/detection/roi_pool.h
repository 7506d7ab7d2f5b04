#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Pooling over the whole pixels of boxes in a batch of images [images, channels, height, width].
struct RoiPool {
  View boxes;    // [boxes, 4]
  View images;   // which image each lies in, as int64
  double scale;  // from the boxes' pixels to the images'
};

// y is [boxes, channels, bin rows, bin columns]. Each bin is its largest pixel, whose position in its channel goes to
// `positions`.
void roi_pool(const Target& target, const RoiPool& form, const View& x, const View& y, const View& positions);
// `dx` starts as zeros.
void roi_pool_grad(const Target& target, const View& images, const View& positions, const View& dy, const View& dx);

// Position-sensitive pooling: each bin is the mean of a channel of its own.
void psroi_pool(const Target& target, const RoiPool& form, const View& x, const View& y);
void psroi_pool_grad(const Target& target, const RoiPool& form, const View& dy, const View& dx);

}  // namespace paddle_opencl::compute
