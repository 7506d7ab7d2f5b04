#include "compute/map/map.h"
#include "compute/sequence/recurrent.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Cell;
using compute::RecurrentLayer;

Cell cell_named(Text mode) {
  if (mode == "LSTM") return Cell::kLstm;
  if (mode == "GRU") return Cell::kGru;
  require(mode == "RNN_TANH" || mode == "RNN_RELU", "there is no mode '{}'", mode);
  return mode == "RNN_TANH" ? Cell::kTanh : Cell::kRelu;
}

// A stack of layers. `reserve` has each layer's memory, then for each gap between layers what passes it, and what
// dropout multiplied that by.
class Network {
 public:
  Network(const Context& ctx, In x, Ins weights, Maybe lengths, bool both_ways, int hidden, int layers, Text mode)
      : ctx_(ctx),
        x_(ctx.view(x)),
        weights_(weights),
        cell_(cell_named(mode)),
        directions_(both_ways ? 2 : 1),
        layers_(layers),
        sequence_{x_.shape[0], x_.shape[1], int64_t{directions_} * hidden},
        lengths_(ctx.view_or(lengths, {x_.shape[1], 1}, static_cast<double>(x_.shape[0]))),
        memory_size_(RecurrentLayer::memory_size(cell_, directions_, x_.shape[0], x_.shape[1], hidden)) {
    require(std::ssize(weights) == 4L * directions_ * layers, "{} layers need {} weights and biases, but got {}",
            layers, 4 * directions_ * layers, weights.size());
    const int64_t rows = int64_t{hidden} * (cell_ == Cell::kLstm ? 4 : cell_ == Cell::kGru ? 3 : 1);
    for (size_t i = 0; i < weights.size(); ++i) {
      const int64_t inputs = std::cmp_less(i, 2 * directions_) ? x_.shape[2] : sequence_[2];
      const int64_t needed = rows * (i >= weights.size() / 2 ? 1 : i % 2 == 0 ? inputs : hidden);
      require(weights[i]->numel() == needed, "parameter {} needs {} elements, but has {}", i, needed,
              weights[i]->numel());
    }
  }

  const Dims& sequence() const { return sequence_; }
  int64_t reserve_size() const { return layers_ * memory_size_ + 2L * (layers_ - 1) * compute::product(sequence_); }
  View memory(const View& reserve, int layer) const { return reserve.sliced(0, layer * memory_size_, memory_size_); }
  View passed(const View& reserve, int gap) const { return between(reserve, 2 * gap); }
  View factors(const View& reserve, int gap) const { return between(reserve, 2 * gap + 1); }

  // Paddle lists all matrices in pairs, and then all biases.
  template <class Tensor, class Get>
  std::vector<RecurrentLayer::Parameters<Tensor>> parameters(int layer, Get get) const {
    std::vector<RecurrentLayer::Parameters<Tensor>> found;
    const size_t biases = weights_.size() / 2;
    for (size_t i = 2L * directions_ * layer; std::ssize(found) < directions_; i += 2) {
      found.push_back({get(i), get(i + 1), get(biases + i), get(biases + i + 1)});
    }
    return found;
  }

  RecurrentLayer layer(const View& reserve, int index) const {
    return {ctx_, cell_, parameters<View>(index, [&](size_t i) { return ctx_.view(*weights_[i]); }),
            index == 0 ? x_ : passed(reserve, index - 1), lengths_};
  }

  // The part of each state that belongs to a layer.
  RecurrentLayer::States part(RecurrentLayer::States states, int layer) const {
    for (Output& state : states) {
      if (state) state = state->sliced(0, int64_t{layer} * directions_, directions_);
    }
    return states;
  }

 private:
  View between(const View& reserve, int index) const {
    const int64_t size = compute::product(sequence_);
    return reserve.sliced(0, layers_ * memory_size_ + index * size, size).reshaped(sequence_);
  }

  const Context& ctx_;
  View x_;
  Ins weights_;
  Cell cell_;
  int directions_;
  int layers_;
  Dims sequence_;
  Operand lengths_;
  int64_t memory_size_;
};

RecurrentLayer::States given_states(const Context& ctx, Ins tensors) {
  RecurrentLayer::States states;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] != nullptr && tensors[i]->has_allocation()) states.at(i) = ctx.view(*tensors[i]);
  }
  return states;
}

RecurrentLayer::States new_states(const Context& ctx, const Outs& outputs, Ins models) {
  RecurrentLayer::States states;
  for (size_t i = 0; i < outputs.size(); ++i) states.at(i) = ctx.output_like(outputs[i], *models.at(i));
  return states;
}

void rnn(const Context& ctx, In x, Ins initial, Ins weights, Maybe lengths, float dropout, bool both_ways,
         int /*inputs*/, int hidden, int layers, Text mode, int seed, bool is_test, Out out, Out dropout_state,
         Outs final, Out reserve) {
  const Network network(ctx, x, weights, lengths, both_ways, hidden, layers, mode);
  for (const DenseTensor* state : initial) {
    const Dims needed{int64_t{layers} * (both_ways ? 2 : 1), x.dims()[1], hidden};
    require(shape_of(*state) == needed, "an initial state needs the shape {}, but has {}", needed, shape_of(*state));
  }
  const Temporary kept = reserve != nullptr && !is_test
                             ? Temporary{ctx.output(reserve, wide_type(x.dtype()), {network.reserve_size()}), nullptr}
                             : ctx.temporary(math_type(dtype_of(x.dtype())), {network.reserve_size()});
  if (dropout_state != nullptr) ctx.output(dropout_state, DataType::UINT8, {0});
  const View y = ctx.output(out, x.dtype(), network.sequence());
  const RecurrentLayer::States last = new_states(ctx, final, initial);
  for (int i = 0; i < layers; ++i) {
    const View to = i + 1 < layers ? network.passed(kept, i) : y;
    network.layer(kept, i).forward(network.memory(kept, i), network.part(given_states(ctx, initial), i), to,
                                   network.part(last, i));
    if (i + 1 == layers || dropout == 0 || is_test) continue;
    compute::RandomState state = next_state(ctx, seed);
    if (seed != 0) state.offset = i;
    const View factors = network.factors(kept, i);
    compute::uniform(ctx, state, 0, 1, factors);
    compute::map(ctx, "x, u, p => factor = where(u < p, 0, 1 / (1 - p)); x * factor, factor", {to, factors, dropout},
                 {to, factors});
  }
}

void rnn_grad(const Context& ctx, In x, Ins initial, Ins weights, Maybe lengths, In /*out*/, In /*dropout_state*/,
              In reserve, In dout, Ins dfinal, float dropout, bool both_ways, int /*inputs*/, int hidden, int layers,
              Text mode, int /*seed*/, bool is_test, Out dx, Outs dinitial, Outs dweights) {
  require(!is_test, "a network in eval() mode keeps nothing for its gradient; call train()");
  const Network network(ctx, x, weights, lengths, both_ways, hidden, layers, mode);
  const View kept = ctx.view(reserve);
  const RecurrentLayer::States first = new_states(ctx, dinitial, initial);
  const auto gradient_of = [&](size_t i) {
    return ctx.output_like(i < dweights.size() ? dweights[i] : nullptr, *weights[i]);
  };
  Temporary dy{ctx.view(dout), nullptr};
  for (int i = layers - 1; i >= 0; --i) {
    const Temporary below = ctx.temporary(kept.dtype, i > 0 ? network.sequence() : Dims{0});
    network.layer(kept, i).backward(network.memory(kept, i), dy, network.part(given_states(ctx, dfinal), i),
                                    i > 0 ? Output(below) : ctx.output_like(dx, x), network.part(first, i),
                                    network.parameters<Output>(i, gradient_of));
    if (i > 0 && dropout != 0) compute::map(ctx, "x, y => x * y", {below, network.factors(kept, i - 1)}, {below});
    dy = below;
  }
}

const KernelGroup kRnnKernels([](Registry& registry) {
  registry.add<"rnn", rnn>(kFloats);
  registry.add<"rnn_grad", rnn_grad>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
