#pragma once

#include "compute/attention/append.h"

namespace paddle_opencl::compute {

// For a cache of uint8, which holds value * gain + 128. The first axis of each is the batch, or has size 1.
struct CacheScales {
  std::array<View, 2> gains, inverses;  // [batch, heads], of keys and of values
  bool dynamic;                         // whether each prompt sets its own
  bool ties_to_even;
  double low, high;
};

// A step of a server: prompts, pieces of prompts and single tokens, of any sequences, over one pool of pages.
struct PagedStep {
  PagedCache cache;
  View qkv;  // dense [tokens, the heads of q, k and v, features], in `dtype` or its math type
  DType dtype;
  View starts;  // [batch + 1]: where each sequence's tokens lie in qkv
  // Each [batch]. A sequence that has neither a prompt nor earlier tokens is idle.
  View counts, prompt_lengths, earlier;
  int64_t longest_prompt;  // or more
  Output rotary;           // see Append
  bool neighbours = false;
  Output prompt_mask;                         // [batch, heads, queries, keys], in place of the causal one
  Output token_mask;                          // [batch, heads, 1, keys]
  std::optional<std::array<View, 2>> prefix;  // keys and values [batch, heads, positions, features] before each prompt
  std::optional<CacheScales> scales;
};

// Stores the new keys and values, and attends. A sequence whose tokens or pages do not exist is reported to the stream,
// and counts as idle. `out` is [tokens, heads, features], with zeros for idle ones. Nothing waits for the device.
void attend_paged(const Target& target, const PagedStep& step, const View& out);

}  // namespace paddle_opencl::compute
