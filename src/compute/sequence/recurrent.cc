#include "compute/sequence/recurrent.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/gemm/contract.h"
#include "compute/gemm/matmul.h"
#include "compute/gemm/split_product.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "compute/sequence/cells.formula.h"

namespace paddle_opencl::compute {
namespace {

// cells.formula has the order of their operands. `extra` here is its other state.
struct CellFormulas {
  int gates;
  Formula (*forward)();
  Formula (*backward)();
};

constexpr auto kCells = std::to_array<CellFormulas>({
    {1, formulas::tanh_cell::definition, formulas::tanh_cell_grad::definition},
    {1, formulas::relu_cell::definition, formulas::relu_cell_grad::definition},
    {3, formulas::gru_cell::definition, formulas::gru_cell_grad::definition},
    {4, formulas::lstm_cell::definition, formulas::lstm_cell_grad::definition},
});

const CellFormulas& cell_formulas(Cell cell) { return kCells.at(static_cast<size_t>(cell)); }

bool has_extra(Cell cell) { return cell == Cell::kGru || cell == Cell::kLstm; }

View in_order(const View& sequence, int direction) { return direction == 0 ? sequence : sequence.flipped(0); }

void cast_or_zero(const Target& target, const Output& from, const View& to) {
  if (from) {
    cast(target, *from, to);
  } else {
    zero(target, to);
  }
}

// The sum over time and batch of the outer products of two sequences.
void outer_sum(const Target& target, const View& rows, const View& columns, const Output& to) {
  if (!to) return;
  const Temporary sums = to->dtype == rows.dtype ? Temporary{*to, nullptr} : target.temporary(rows.dtype, to->shape);
  contract(target, rows.unsqueezed(3), columns.unsqueezed(2), sums.with_rank(4));
  cast(target, sums, *to);
}

}  // namespace

RecurrentLayer::RecurrentLayer(const Target& target, Cell cell, std::vector<Parameters<View>> directions, const View& x,
                               const Operand& lengths)
    : target_(target),
      cell_(cell),
      directions_(std::move(directions)),
      x_(with_dtype(target, x, math_type(x.dtype))),
      lengths_(lengths),
      count_(std::ssize(directions_)),
      time_(x.shape[0]),
      batch_(x.shape[1]),
      hidden_(directions_.at(0).hidden_weights.shape[1]) {}

int64_t RecurrentLayer::memory_size(Cell cell, int64_t directions, int64_t time, int64_t batch, int64_t hidden) {
  return directions * batch * hidden * (time * cell_formulas(cell).gates + (time + 1) * (has_extra(cell) ? 2 : 1));
}

RecurrentLayer::History RecurrentLayer::history_in(const View& memory) const {
  const Dims gates{count_, time_, batch_, cell_formulas(cell_).gates * hidden_};
  const Dims states{count_, time_ + 1, batch_, hidden_};
  const auto part = [&](int64_t start, const Dims& shape) {
    return memory.sliced(0, start, product(shape)).reshaped(shape);
  };
  return {.gates = part(0, gates),
          .hidden = part(product(gates), states),
          .extra = part(product(gates) + (has_extra(cell_) ? product(states) : 0), states)};
}

View RecurrentLayer::part_of(const View& sequence, int direction) const {
  return sequence.sliced(2, direction * hidden_, hidden_);
}

Temporary RecurrentLayer::hidden_weights(bool transposed) const {
  const auto matrix = [&](int d) { return directions_[d].hidden_weights.swapped(0, transposed ? 1 : 0); };
  Temporary all = target_.temporary(x_.dtype, {count_, matrix(0).shape[0], matrix(0).shape[1]});
  for (int d = 0; d < count_; ++d) cast(target_, matrix(d), all.at(0, d));
  return all;
}

Operand RecurrentLayer::time_of(int64_t step) const {
  return Operand::position({count_, 1, 1}, {time_ - 1 - 2 * step, 0, 0}, step);
}

void RecurrentLayer::add_gates(Operands& operands, const View& gates) const {
  for (int i = 0; i < cell_formulas(cell_).gates; ++i)
    operands.push_back(gates.sliced(gates.rank() - 1, i * hidden_, hidden_));
}

void RecurrentLayer::forward(const View& memory, const States& initial, const View& y, const States& final) const {
  const auto [gates, hidden, extra] = history_in(memory);
  const int64_t width = gates.shape[3];
  const Temporary candidate_bias = target_.temporary(x_.dtype, {count_, 1, cell_ == Cell::kGru ? hidden_ : 0});
  for (int d = 0; d < count_; ++d) {
    const Parameters<View>& own = directions_[d];
    const View sums = gates.at(0, d);
    matmul(target_, in_order(x_, d), with_dtype(target_, own.input_weights, x_.dtype).swapped(0, 1), sums);
    const int64_t shared = width - candidate_bias.shape[2];
    map(target_, "sum, a, b, long i, long shared => sum + a + where(mask(i < shared), b, 0)",
        {sums, own.input_bias, own.hidden_bias, Operand::index_along({width}, 0), shared}, {sums});
    cast(target_, own.hidden_bias.sliced(0, shared, width - shared), candidate_bias.at(0, d));
  }
  cast_or_zero(target_, initial[0], hidden.at(1, 0));
  if (cell_ == Cell::kLstm) cast_or_zero(target_, initial[1], extra.at(1, 0));

  const Temporary weights = hidden_weights(true);
  const SplitProduct from_hidden(target_, batch_, weights);
  for (int64_t step = 0; step < time_; ++step) {
    from_hidden.multiply(hidden.at(1, step));
    Operands inputs;
    Operands outputs;
    add_gates(inputs, gates.at(1, step));
    add_gates(inputs, from_hidden.parts());
    const View given = cell_ == Cell::kGru ? View(candidate_bias) : extra.at(1, step);
    for (const Operand& each : Operands{hidden.at(1, step), given, time_of(step), lengths_}) inputs.push_back(each);
    add_gates(outputs, gates.at(1, step));
    outputs.push_back(hidden.at(1, step + 1));
    outputs.push_back(has_extra(cell_) ? Output(extra.at(1, step + 1)) : std::nullopt);
    const int gate_count = cell_formulas(cell_).gates;
    from_hidden.map(cell_formulas(cell_).forward(), inputs, gate_count, 2 * gate_count, outputs);
  }

  for (int d = 0; d < count_; ++d) {
    map(target_, "h, t, n => where(t < n, h, 0)",
        {in_order(hidden.at(0, d).sliced(0, 1, time_), d), Operand::index_along({time_, 1, 1}, 0), lengths_},
        {part_of(y, d)});
  }
  if (final[0]) cast(target_, hidden.at(1, time_), *final[0]);
  if (final[1]) cast(target_, extra.at(1, time_), *final[1]);
}

void RecurrentLayer::backward(const View& memory, const View& dy, const States& dfinal, const Output& dx,
                              const States& dinitial, const std::vector<Parameters<Output>>& gradients) const {
  const auto [gates, hidden, extra] = history_in(memory);
  const Temporary dgates = target_.temporary(x_.dtype, gates.shape);
  const Temporary dgates_hidden = cell_ == Cell::kGru ? target_.temporary(x_.dtype, gates.shape) : dgates;
  const Temporary douts = target_.temporary(x_.dtype, {count_, time_, batch_, hidden_});
  for (int d = 0; d < count_; ++d) {
    map(target_, "h, t, n => where(t < n, h, 0)", {part_of(dy, d), Operand::index_along({time_, 1, 1}, 0), lengths_},
        {in_order(douts.at(0, d), d)});
  }
  const Temporary flowing = target_.temporary(x_.dtype, {3, count_, batch_, hidden_});
  const auto [direct, carried, dextra] = std::array{flowing.at(0, 0), flowing.at(0, 1), flowing.at(0, 2)};
  cast_or_zero(target_, dfinal[0], direct);
  zero(target_, carried);
  cast_or_zero(target_, dfinal[1], dextra);

  const Temporary weights = hidden_weights(false);
  for (int64_t step = time_ - 1; step >= 0; --step) {
    Operands inputs;
    Operands outputs;
    add_gates(inputs, gates.at(1, step));
    for (const Operand& each : Operands{hidden.at(1, step), extra.at(1, step), extra.at(1, step + 1), direct, carried,
                                        douts.at(1, step), dextra, time_of(step), lengths_}) {
      inputs.push_back(each);
    }
    add_gates(outputs, dgates.at(1, step));
    if (cell_ == Cell::kGru) add_gates(outputs, dgates_hidden.at(1, step));
    outputs.push_back(direct);
    outputs.push_back(dextra);
    map(target_, cell_formulas(cell_).backward(), inputs, outputs);
    matmul(target_, dgates_hidden.at(1, step), weights, carried);
  }
  if (dinitial[0]) add(target_, direct, carried, *dinitial[0]);
  if (dinitial[1]) cast(target_, dextra, *dinitial[1]);

  const Temporary dinputs = target_.temporary(x_.dtype, {dx ? count_ : 0, time_, batch_, x_.shape[2]});
  for (int d = 0; d < count_; ++d) {
    const Parameters<Output>& wanted = gradients[d];
    outer_sum(target_, dgates.at(0, d), in_order(x_, d), wanted.input_weights);
    outer_sum(target_, dgates_hidden.at(0, d), hidden.at(0, d).sliced(0, 0, time_), wanted.hidden_weights);
    if (wanted.input_bias) sum_to(target_, dgates.at(0, d), *wanted.input_bias);
    if (wanted.hidden_bias) sum_to(target_, dgates_hidden.at(0, d), *wanted.hidden_bias);
    if (!dx) continue;
    matmul(target_, in_order(dgates.at(0, d), d), with_dtype(target_, directions_[d].input_weights, x_.dtype),
           dinputs.at(0, d));
  }
  if (dx) sum_to(target_, dinputs, *dx);
}

}  // namespace paddle_opencl::compute
