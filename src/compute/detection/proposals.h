#pragma once

#include "compute/ranking/groups.h"

namespace paddle_opencl::compute {

// What the region proposal network of a two-stage detector gives.
struct RegionPredictions {
  View scores;              // [images, anchors of a cell, rows, columns]
  View deltas;              // with four times as many channels
  View anchors, variances;  // four numbers for each anchor of each cell
  View image_sizes;         // [images, 2]: heights and widths
};

struct ProposalLimits {
  int64_t most_before, most_after;  // suppression, for each image; all if not positive
  double threshold, eta;            // of suppression
  double min_size;
  bool pixel_offset;
};

struct Proposals {
  Temporary corners;  // [4, proposals]
  Temporary scores;
};

// The best anchors of each image, moved by their deltas and clipped. An image that is left with none gets one of zeros.
// `counts` gets their number for each image. It waits.
Proposals generate_proposals(const Target& target, const RegionPredictions& given, const ProposalLimits& limits,
                             const Output& counts);

// The levels of a feature pyramid, counted from 0.
struct Pyramid {
  int64_t levels, reference_level, reference_size;
  bool pixel_offset;
};

// Groups boxes [n, 4] by the level that suits their size, and then by their int64 `image`, of which there are `images`.
Groups group_by_level(const Target& target, const Pyramid& pyramid, const View& boxes, const View& image,
                      int64_t images);

}  // namespace paddle_opencl::compute
