#pragma once

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

inline constexpr int64_t kLargestHead = 576;

// softmax(scale * q k^T + mask) v, without the matrix of scores. Tensors are [batch, heads, positions, features], with
// any strides but 1 along the features. Each head of k and v serves a group of neighbouring heads of q.
//
// A query that sees no key gives zeros.
struct Attention {
  View q, k, v;
  double scale = 1;
  bool causal = false;  // the last query sees all keys, unless the spans say otherwise
  Output mask;          // broadcasts to [batch, heads, queries, keys], counted from the start of each span
  Output spans;         // from make_spans(); without them, every position counts
  int64_t most_queries = q.shape[2], most_keys = k.shape[2];  // in a span
  double dropout = 0;
  View random_state;  // int64 [seed, offset]; only for dropout
};

// The part of its positions that each entry of the batch uses. Each is a number, or has one value for each entry.
struct Spans {
  Operand first_query, queries, first_key, keys;
  Operand causal_shift;  // query i sees the keys up to i + shift
};
// A span that leaves its tensor or exceeds the form's limits is reported to the stream, and becomes empty.
Temporary make_spans(const Target& target, const Attention& form, const Spans& spans);

// `log_sums` [batch, heads, positions], in the math type, gets the logarithms of the softmax's denominators. Positions
// outside the spans are left as they are, here and below.
void attend(const Target& target, const Attention& form, const View& out, const View& log_sums);
// The matrix [batch, heads, queries, keys] that attend() does without, after dropout.
void attention_weights(const Target& target, const Attention& form, const View& log_sums, const View& weights);

struct AttentionGradients {
  View dout, dq, dk, dv;
};
void attend_grad(const Target& target, const Attention& form, const View& out, const View& log_sums,
                 const AttentionGradients& gradients);

}  // namespace paddle_opencl::compute
