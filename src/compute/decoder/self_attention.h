#pragma once

#include "compute/attention/append.h"

namespace paddle_opencl::compute {

// A decoder's attention for the new tokens of some sequences. The host has made the tables, so nothing is checked.
struct SelfAttention {
  PagedCache cache;
  View qkv;                  // dense [tokens, the heads of q, k and v, features]
  View sequences;            // dense int64 [3, batch]: the rows of NewTokens
  View spans;                // dense int64 [batch, SPAN_FIELDS]
  View rotary;               // [cosines and sines, tokens, pairs]
  bool neighbours, grouped;  // see Append
  int64_t singles;           // how many sequences, which come first, have one new token
  int64_t longest;           // of the others' counts
};

// Stores the keys and values, and attends. `out` is [tokens, heads, features].
void attend_to_self(const Target& target, const SelfAttention& step, const View& out);

}  // namespace paddle_opencl::compute
