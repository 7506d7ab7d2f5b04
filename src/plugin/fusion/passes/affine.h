#pragma once

#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// Runs of ops that only multiply by constants and add them, taken as one function.

// y = x * factor + term, for each channel.
struct Affine {
  std::vector<double> factors, terms;

  explicit Affine(int64_t channels) : factors(channels, 1), terms(channels, 0) {}

  // Each has a value for each channel, or one for all.
  void then(const std::vector<float>& factor, const std::vector<float>& term, bool divides = false);
  Affine followed_by(Affine outer) const;
  bool rises() const { return std::ranges::min(factors) > 0; }
};

// Where the channels lie in a tensor.
struct Channels {
  int axis;
  int rank;
  int64_t count;

  static Channels last_of(Value value);

  bool has_one_each(const Graph& graph, Value value) const;
  HostTensor tensor(const std::vector<double>& values) const;
};

bool is_frozen_norm(const Graph& graph, Op op);
void take_norm(const Graph& graph, Op norm, Affine& affine);
// Adds `op`, which reads x, to the function if it is such a function itself.
bool take(const Graph& graph, Op op, Value x, const Channels& channels, Affine& affine);
// The same for one reader after another. It returns the last result.
Value take_all(const Graph& graph, Value end, const Channels& channels, Affine& affine);

// These add ops before `place`.
Value add_factors(Graph& graph, Op place, Value x, const Channels& channels, const Affine& affine);
Value add_affine(Graph& graph, Op place, Value x, const Channels& channels, const Affine& affine);

// Whether the dtype of `like` has the range for it.
bool fits(const HostTensor& tensor, Value like);

}  // namespace paddle_opencl::plugin
