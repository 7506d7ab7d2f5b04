#pragma once

#include "compute/convolution/packed.h"
#include "plugin/fusion/passes/graph.h"

namespace paddle_opencl::plugin {

// A convolution or a matrix product with constant weights: one of Paddle's ops, or a fused one.
struct Linear {
  enum class Kind : uint8_t { kConvolution, kTransposed, kMatmul };
  Kind kind;
  Op op;
  Op holder;  // the op whose operands are x, the weights, and then those of an epilogue

  static std::optional<Linear> of(const Graph& graph, Op op);

  Value x() const { return holder->operand_source(0); }
  Value weights() const { return holder->operand_source(1); }
  bool is_transposed() const { return number_of(op, "transpose_y") != 0; }  // of a product's weights
  int output_axis() const;                                                  // of the result
  // Whether it is a transposed convolution in which each input makes a block of outputs by itself.
  bool makes_blocks() const;
  // Without its padding, which may depend on the image.
  compute::Convolution form() const;
  // Makes a fused op of this one's attributes, the ops's in `extra` and these further tensors, before `place`.
  // A transposed convolution must make blocks, and is packed here.
  Value fused(Graph& graph, Op place, const std::vector<Value>& operands, pir::AttributeMap extra,
              pir::Type type) const;
  // The same with packed levels for x and the weights. `zero` is the level of the padding.
  Value in_int8(Graph& graph, Value levels, int zero, Value packed, compute::FilterLayout layout) const;

 private:
  pir::AttributeMap attributes(compute::FilterLayout layout) const;
};

// One that in_int8() has made. It is no Linear, as its weights are packed for good.
bool is_int8_layer(Op op);

}  // namespace paddle_opencl::plugin
