#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

struct Transcripts {
  View labels;         // [batch, longest]
  View label_lengths;  // [batch]
  View steps;          // [batch]: how many of the time steps each uses
  int64_t blank;
};

// The connectionist temporal classification loss [batch] of logits [time, batch, classes], and its gradient. A
// transcript that does not fit into its steps has neither.
void ctc(const Target& target, const View& logits, const Transcripts& transcripts, const View& loss,
         const View& gradient);

}  // namespace paddle_opencl::compute
