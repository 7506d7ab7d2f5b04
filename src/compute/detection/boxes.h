#pragma once

#include <vector>

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// Which image each of `boxes` boxes belongs to, from the int64 index at which each image's boxes end. Ends that do not
// add up are reported, and give -1.
Temporary images_of_boxes(const Target& target, const View& ends, int64_t boxes, DType dtype);

// Boxes relative to prior boxes, as a shift and a growth along each axis. All views have the four numbers of a box on
// the last of three axes, and broadcast.
struct BoxCoding {
  View priors;
  std::array<Operand, 4> variances;
  bool decodes;
  bool pixel_offset;  // whether a box includes its right and bottom edge
};
void code_boxes(const Target& target, const BoxCoding& coding, const View& from, const View& to);

// The boxes around each cell of a feature map, as SSD has them.
struct PriorBoxes {
  std::vector<float> min_sizes, max_sizes, aspect_ratios;
  bool flips;          // whether the inverse of each ratio counts too
  bool squares_first;  // whether the square of a max_size comes before the other ratios
  bool clips;
  std::array<double, 2> image_size, step;  // across and down; with a step of 0 the cells share out the image
  double offset;                           // of a box's centre in its cell

  // The width and the height of each box of a cell.
  std::vector<double> sizes() const;
};
// `sizes` is [boxes, 2], and `to` is [rows, columns, boxes, 4].
void place_prior_boxes(const Target& target, const PriorBoxes& priors, const View& sizes, const View& to);

}  // namespace paddle_opencl::compute
