#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// Lists of boxes, best first.
struct Candidates {
  View corners;       // [4, lists, boxes]: left, top, right and bottom
  View scores;        // [lists, boxes], in a math type. With -inf a box is out.
  bool pixel_offset;  // whether a box includes its right and bottom edge
};

// Puts out each box whose intersection over union with an earlier one that stays is above the threshold. While that
// is above 1/2, each box that stays multiplies it by `eta`.
void suppress(const Target& target, const Candidates& candidates, double threshold, double eta = 1);

// The same for one list [boxes, 4], of which it returns the positions of those that stay. It waits.
Temporary unsuppressed(const Target& target, const View& boxes, double threshold);

// The positions of the scores that are not -inf, whose number in each row goes to `counts`. It waits.
Temporary still_in(const Target& target, const View& scores, const Output& counts);

// Matrix NMS (Wang et al., 2020): lowers each score by the overlap with earlier boxes, linearly or by a Gaussian with
// this `sigma`. What ends up not above `least` is out.
void decay_scores(const Target& target, const Candidates& candidates, std::optional<double> sigma, double least);

}  // namespace paddle_opencl::compute
