#include "compute/index/scatter_reduce.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

using Kind = ScatterReduce::Kind;

// Moves helper tensors between the shape of the values and that of the places, in the math type.
class Exchange {
 public:
  Exchange(const Target& target, const ScatterReduce& form, const View& x)
      : target_(target), form_(form), shape_(x.shape), math_(math_type(x.dtype)) {}

  Temporary mapped(Formula formula, const Operands& inputs) const {
    Dims shape;
    for (const Operand& input : inputs) shape = broadcast_shapes(shape, input.view.shape);
    Temporary result = target_.temporary(math_, shape);
    map(target_, formula, inputs, {result}, math_);
    return result;
  }

  // Merges the values for each place into `start`.
  Temporary merged(Merge merge, const Operand& start, const View& values) const {
    Temporary result = target_.temporary(values.dtype, shape_);
    map(target_, "start => start", {start}, {result}, values.dtype);
    scatter(target_, selection(result), values, {.merge = merge});
    return result;
  }

  // What each value's place holds.
  Temporary picked(const View& places) const {
    const Selection from = selection(places);
    return gathered(target_, from);
  }

  // How many values each place gets.
  Temporary hits() const { return merged(Merge::kSum, 0, mapped("one => one", {1})); }
  Selection selection(const View& places) const { return select_along(target_, places, form_.axis, form_.index); }

 private:
  const Target& target_;
  const ScatterReduce& form_;
  Dims shape_;
  DType math_;
};

// How much each place's result moves with its old value and with each value.
struct Slopes {
  Temporary old;
  Temporary values;
};

Slopes assignment_slopes(const Target& target, const Exchange& exchange, const Dims& shape) {
  const Temporary numbers = mapped(target, "i => i", {Operand::position(shape, dense_strides(shape))}, DType::kInt64);
  const Temporary winners = exchange.picked(exchange.merged(Merge::kLast, -1, numbers));
  return {.old = exchange.mapped("zero => zero", {0}),
          .values = exchange.mapped("long i, long winner => number(mask(i == winner))", {numbers, winners})};
}

// Zeros are counted and left out of the product, so that nothing is divided by them.
Slopes product_slopes(const Exchange& exchange, const View& old, const View& values) {
  constexpr std::string_view kIsZero = "x => number(x == 0)";
  constexpr std::string_view kNonzero = "x => where(x == 0, 1, x)";
  constexpr std::string_view kOthers =
      "x, zeros, product => where(zeros > number(x == 0), 0, product / where(x == 0, 1, x))";
  const Temporary zeros =
      exchange.merged(Merge::kSum, exchange.mapped(kIsZero, {old}), exchange.mapped(kIsZero, {values}));
  const Temporary product =
      exchange.merged(Merge::kProduct, exchange.mapped(kNonzero, {old}), exchange.mapped(kNonzero, {values}));
  return {.old = exchange.mapped(kOthers, {old, zeros, product}),
          .values = exchange.mapped(kOthers, {values, exchange.picked(zeros), exchange.picked(product)})};
}

// Those that `count` share a place's gradient evenly.
Slopes shared_slopes(const Exchange& exchange, const View& old_counts, const View& values_count) {
  constexpr std::string_view kShare = "counts, total => where(counts == 0, 0, 1 / larger(total, 1))";
  const Temporary total = exchange.merged(Merge::kSum, old_counts, values_count);
  return {.old = exchange.mapped(kShare, {old_counts, total}),
          .values = exchange.mapped(kShare, {values_count, exchange.picked(total)})};
}

}  // namespace

void scatter_reduce(const Target& target, const ScatterReduce& form, const View& values, const View& x) {
  constexpr std::array kMerges{Merge::kLast, Merge::kSum, Merge::kSum, Merge::kProduct, Merge::kMax, Merge::kMin};
  const Scatter how{.merge = kMerges.at(static_cast<size_t>(form.kind)), .with_old = form.with_old};
  const Exchange exchange(target, form, x);
  if (form.kind != Kind::kMean) {
    scatter(target, exchange.selection(x), values, how);
    return;
  }
  const Temporary sums = with_dtype(target, x, math_type(x.dtype));
  scatter(target, exchange.selection(sums), with_dtype(target, values, sums.dtype), how);
  map(target,
      is_float(x.dtype) ? "sum, hits, old => divided(sum, larger(hits + old, 1))"
                        : "sum, hits, old => floor_quotient(sum, larger(hits + old, 1))",
      {sums, exchange.hits(), form.with_old}, {x});
}

void scatter_reduce_grad(const Target& target, const ScatterReduce& form, const View& x, const View& values,
                         const View& y, const View& dy, const Output& dx, const Output& dvalues) {
  const Exchange exchange(target, form, x);
  const Temporary one = exchange.mapped("one => one", {1});
  Slopes slopes{.old = one, .values = one};
  if (form.kind == Kind::kAssign) {
    slopes = assignment_slopes(target, exchange, values.shape);
  } else if (form.kind == Kind::kMean) {
    slopes = shared_slopes(exchange, exchange.mapped("old => old", {form.with_old}), one);
  } else if (form.kind == Kind::kProduct) {
    slopes = product_slopes(exchange, form.with_old ? x : one, values);
  } else if (form.kind != Kind::kSum) {
    constexpr std::string_view kAttains = "x, y, counts => number(x == y) * counts";
    slopes = shared_slopes(exchange, exchange.mapped(kAttains, {x, y, form.with_old}),
                           exchange.mapped(kAttains, {values, exchange.picked(y), 1}));
  }
  if (dvalues)
    map(target, "dy, slope => where(slope == 0, 0, dy * slope)", {exchange.picked(dy), slopes.values}, {dvalues});
  if (!dx) return;
  map(target, "dy, slope, hits, old => where(hits == 0, dy, where((slope == 0) | (old == 0), 0, dy * slope))",
      {*dx, slopes.old, exchange.hits(), form.with_old}, {dx});
}

}  // namespace paddle_opencl::compute
