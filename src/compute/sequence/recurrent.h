#pragma once

#include <vector>

#include "compute/core/target.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

enum class Cell : uint8_t { kTanh, kRelu, kGru, kLstm };

// One layer of a recurrent network, whose one or two directions step together. Sequences are [time, batch, features]
// and states [direction, batch, hidden].
class RecurrentLayer {
 public:
  // Of one direction. Matrices are [gates * hidden, inputs].
  template <class Tensor>
  struct Parameters {
    Tensor input_weights, hidden_weights, input_bias, hidden_bias;
  };
  // The second is the cell state, which only an LSTM has.
  using States = std::array<Output, 2>;

  // Steps beyond a sequence's length keep its state and give zeros. `lengths` is [batch, 1], or a number.
  RecurrentLayer(const Target& target, Cell cell, std::vector<Parameters<View>> directions, const View& x,
                 const Operand& lengths);

  // The elements of the math type that forward() leaves in `memory` for backward().
  static int64_t memory_size(Cell cell, int64_t directions, int64_t time, int64_t batch, int64_t hidden);

  void forward(const View& memory, const States& initial, const View& y, const States& final) const;
  // An absent final gradient is zero.
  void backward(const View& memory, const View& dy, const States& dfinal, const Output& dx, const States& dinitial,
                const std::vector<Parameters<Output>>& gradients) const;

 private:
  // By [direction, step in that direction, batch]. The states have one more step, for the initial one.
  struct History {
    View gates, hidden, extra;
  };
  History history_in(const View& memory) const;
  // The part of a sequence [time, batch, directions * hidden] that belongs to a direction.
  View part_of(const View& sequence, int direction) const;
  Temporary hidden_weights(bool transposed) const;
  Operand time_of(int64_t step) const;
  void add_gates(Operands& operands, const View& gates) const;

  const Target& target_;
  Cell cell_;
  std::vector<Parameters<View>> directions_;
  Temporary x_;
  Operand lengths_;
  int64_t count_, time_, batch_, hidden_;
};

}  // namespace paddle_opencl::compute
