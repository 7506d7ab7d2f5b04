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
  int mask_shift = 0;   // an element of the mask stands for a square of scores with this power of two as its side
  std::optional<Temporary> intervals;  // from make_intervals() or make_window()
  std::optional<Temporary> spans;      // from make_spans(); without them, every position counts
  // Dense int32 [batch, pages]. k and v are then pools [pages, heads, positions, features], and these are each entry's
  // pages in order, which must exist as far as its span reaches. Beside float32 queries, pools may be uint8 of numbers
  // plus 128. There are no gradients.
  Output pages;
  int64_t most_queries = q.shape[2], most_keys = key_positions();  // in a span
  double dropout = 0;
  View random_state;  // int64 [seed, offset]; only for dropout

  int64_t key_positions() const { return k.shape[2] * (pages ? pages->shape[1] : 1); }
};

// The part of its positions that each entry of the batch uses. Each is a number, or has one value for each entry.
struct Spans {
  Operand first_query, queries, first_key, keys;
  Operand causal_shift;  // query i sees the keys up to i + shift
};
// A span that leaves its tensor or exceeds the form's limits is reported to the stream, and becomes empty.
Temporary make_spans(const Target& target, const Attention& form, const Spans& spans);

// Two runs of queries that do not see a key (Wang et al., "FlashMask"). Each is a number, or broadcasts to [batch, 1 or
// the heads of k or of q, keys].
struct Intervals {
  Operand first_start, first_end, second_start, second_end;
};
// A run may reach past the last query, as in a mask cut from a longer one. A bound below 0 is reported to the stream.
Temporary make_intervals(const Target& target, const Attention& form, const Intervals& hidden);
// Those that leave each query so many keys before and after its diagonal. A negative number means all.
Temporary make_window(const Target& target, const Attention& form, int64_t before, int64_t after);

// `log_sums` [batch, heads, positions], in the math type, gets the logarithms of the softmax's denominators. Positions
// outside the spans are left as they are, here and below.
void attend(const Target& target, const Attention& form, const View& out, const View& log_sums);
// The matrix [batch, heads, queries, keys] that attend() does without, after dropout.
void attention_weights(const Target& target, const Attention& form, const View& log_sums, const View& weights);
// The weights summed over the queries, as [batch, heads, keys] in the math type, without the matrix and without v.
void total_weights(const Target& target, const Attention& form, const View& log_sums, const View& totals);

struct AttentionGradients {
  View dout, dq, dk, dv;
  Output dmask;  // this alone takes the memory of the matrix of scores
};
void attend_grad(const Target& target, const Attention& form, const View& out, const View& log_sums,
                 const AttentionGradients& gradients);

}  // namespace paddle_opencl::compute
