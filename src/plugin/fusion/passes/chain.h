#pragma once

#include "compute/map/chain.h"
#include "plugin/fusion/passes/elementwise.h"

namespace paddle_opencl::plugin {

using compute::OpChain;

// An OpChain, as the attributes of a fused op.
struct ChainAttributes {
  std::vector<std::string> steps;
  std::vector<int> arguments;
  std::vector<float> numbers;

  void multiply_by(float factor) {
    arguments.insert(arguments.end(), {OpChain::argument(OpChain::kStep, steps.size() - 1),
                                       OpChain::argument(OpChain::kNumber, numbers.size())});
    steps.emplace_back("multiply");
    numbers.push_back(factor);
  }
};

// An elementwise op with those before it that have its shape and that nothing else reads.
class Chain {
 public:
  struct Limits {
    size_t operands;
    size_t tensors;
  };
  // With more, a launch's arguments would outgrow what every device accepts.
  static constexpr Limits kWidest{.operands = 11, .tensors = 11};

  // What makes the values in `ends` stays outside.
  Chain(const Graph& graph, Op last, Limits limits = kWidest, const std::vector<Value>& ends = {});

  size_t size() const { return steps_.size(); }
  // The tensors that it reads.
  const std::vector<Value>& inputs() const { return inputs_; }
  bool is_private(Value value) const;
  // `tensors` are the inputs, in any order.
  ChainAttributes attributes(const std::vector<Value>& tensors) const;
  // Puts a predictor's operator in the place of the ops, and returns that.
  Op fuse(Graph& graph) const;

 private:
  bool contains(Op op) const;
  bool is_number(Op op, int position) const;
  bool absorb(Op op);

  const Graph& graph_;
  Op last_;
  Limits limits_;
  std::vector<std::pair<Op, Elementwise>> steps_;  // each after all that read it
  std::vector<Value> inputs_;
  size_t numbers_ = 0;
};

pir::AttributeMap attributes_of(const ChainAttributes& ops);
ChainAttributes chain_of(Op fused);

// Whether it is one of a predictor's operators that have a chain of steps.
inline bool is_fused(Op op) { return name_of(op).starts_with("opencl_") && op->HasAttribute("steps"); }
// Whether it is an int8 layer that has no epilogue, and so has not scaled its sums.
bool gives_bare_sums(Op op);
// Whether it is fused, or as_fused() can make one of it.
bool can_be_fused(const Graph& graph, Op op);
// The same op, or such an operator in the place of a single elementwise one.
Op as_fused(Graph& graph, Op op);
void set_chain(Op fused, const ChainAttributes& ops);
// Has such an operator give this float, and take tensors of any dtype.
void store_as(Op fused, DType dtype);

}  // namespace paddle_opencl::plugin
