#pragma once

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// One more token for each of some sequences, whose keys and values lie side by side.
struct DecodingStep {
  View cache;       // [keys and values, batch, heads, positions, features]
  Operand lengths;  // how many positions each has used; one of negative length is skipped
  Output mask;      // [batch, heads, 1, as many keys as any may have]
  // [searches, beams, positions]: which beam of its search holds each earlier position of a beam. 0 means its own.
  Output beams;
  Output rotary;            // [cosines and sines, batch, features], for q and k
  bool neighbours = false;  // whether those are the pairs, or else a feature of each half
};

// `qkv` is dense [batch, the heads of q, k and v, 1, features]. Its keys and values join the cache, and `out` gets a
// row for each head of q.
void attend_step(const Target& target, const DecodingStep& step, const View& qkv, const View& out);

}  // namespace paddle_opencl::compute
