#pragma once

#include "compute/attention/attention.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// What Paddle's many entry points to attention share.

using compute::Attention;

// How Paddle's tensors become [batch, heads, positions, features].
struct Layout {
  const Context& ctx;
  int64_t packed = -1;  // how many sequences lie end to end, in tensors with no batch or a batch of 1
  bool padded = false;  // whether sequences may end before their tensors do

  static Layout of_packed(const Context& ctx, In query_ends);

  View operator()(const View& view) const;
  View shared(View view) const;
  // Tokens that belong to no sequence get zeros.
  View output(Out out, DataType dtype, const Dims& shape) const;

  // With the usual scale.
  Attention form(const View& q, const View& k, const View& v, bool causal, double dropout = 0, Maybe mask = {}) const;
  Attention form(In q, In k, In v, bool causal, double dropout = 0, Maybe mask = {}) const {
    return form(ctx.view(q), ctx.view(k), ctx.view(v), causal, dropout, mask);
  }
};

// One side of packed sequences.
struct Packing {
  In ends;  // with a 0 before them
  const Scalar& longest;
  const DenseTensor* used = nullptr;  // how much of each counts, if not all
  bool padded = false;                // whether each starts at a multiple of the longest
};
// Narrows the form to those sequences. Without a causal shift, the last query of each sees all its keys.
void pack(const Context& ctx, Attention& form, const Packing& queries, const Packing& keys,
          const std::optional<Operand>& shift = {});

// Stretches a batch or a length of 1, as products and a softmax would.
void broadcast(Attention& form);

// Lets the first query of a causal form see only the first key.
void align_to_start(const Context& ctx, Attention& form);

// Where dropout's random numbers come from, if not from Paddle's generator.
struct Seeds {
  const DenseTensor* fixed = nullptr;
  std::string generator;
};

struct ForwardOutputs {
  Out out, log_sums;
  Out random_state = nullptr;
  Out weights = nullptr;
};
// The output is like `q`, as Paddle has that, but for its last size.
void forward(const Layout& layout, Attention form, Dims q, const ForwardOutputs& to, const Seeds& seeds = {});

struct Saved {
  In out, log_sums, dout;
  const DenseTensor* random_state = nullptr;
};
void backward(const Layout& layout, Attention form, const Saved& saved, const std::array<View, 3>& gradients,
              const Output& dmask = {});

// Those of q, k and v. The engine makes all three, wanted or not.
class QkvGradients {
 public:
  QkvGradients(const Layout& layout, const std::array<const DenseTensor*, 3>& inputs,
               const std::array<Out, 3>& gradients);

  std::array<View, 3> views;

 private:
  std::array<DenseTensor, 3> unwanted_;
};

}  // namespace paddle_opencl::plugin
