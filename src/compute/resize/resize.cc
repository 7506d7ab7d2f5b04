#include "compute/resize/resize.h"

#include <cmath>

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/resize/taps.formula.h"

namespace paddle_opencl::compute {
namespace {

// The elements that each result takes along one axis, and their weights, on a new first axis.
struct Taps {
  Selection selection;
  Temporary weights;
};

Dims table_shape(const View& x, int axis, int64_t taps, int64_t results) {
  Dims shape = Dims::filled(x.rank() + 1, 1);
  shape[0] = taps;
  shape[axis + 1] = results;
  return shape;
}

Taps wide_taps(const Target& target, const Resizing& form, const View& x, int axis, int64_t outputs) {
  const double ratio = form.ratios.at(axis - 2), spread = std::max(ratio, 1.0), reach = spread * (form.cubic ? 2 : 1);
  const Dims shape = table_shape(x, axis, std::min(static_cast<int64_t>(std::ceil(2 * reach)), x.shape[axis]), outputs);
  const Temporary index = target.temporary(DType::kInt64, shape);
  const Temporary weights = target.temporary(math_type(x.dtype), shape);
  map(target,
      formulas::antialiased_tap{.tap = Operand::index_along(shape, 0),
                                .output = Operand::index_along(shape, axis + 1),
                                .ratio = ratio,
                                .spread = spread,
                                .reach = reach,
                                .inputs = x.shape[axis],
                                .cubic = form.cubic},
      {.index = index, .weight = weights}, weights.dtype);
  reduce(target, "weight => total = SUM(weight); where(weight == 0, 0, weight / total)", {weights}, only_axis(0),
         {.per_element = {weights}});
  return {.selection = select_along(target, x.unsqueezed(0), axis + 1, index, Negative::kSelectsNothing),
          .weights = weights};
}

Taps taps_of(const Target& target, const Resizing& form, const View& x, int axis, int64_t outputs) {
  if (form.antialias) return wide_taps(target, form, x, axis, outputs);

  const Dims shape = table_shape(x, axis, form.cubic ? 4 : 2, outputs);
  const Temporary index = target.temporary(DType::kInt64, shape);
  const Temporary weights = target.temporary(math_type(x.dtype), shape);
  map(target,
      formulas::resize_tap{.tap = Operand::index_along(shape, 0),
                           .output = Operand::index_along(shape, axis + 1),
                           .ratio = form.ratios.at(axis - 2),
                           .shift = form.shift,
                           .last = x.shape[axis] - 1,
                           .formula = form.cubic ? formulas::resize_tap::cubic() : formulas::resize_tap::definition()},
      {.index = index, .weight = weights}, weights.dtype);
  return {.selection = select_along(target, x.unsqueezed(0), axis + 1, index), .weights = weights};
}

// The outputs that took an input are neighbours: those within the filter's reach of it, or beyond it at an edge.
Taps taps_back(const Target& target, const Resizing& form, const View& dy, int axis, int64_t inputs) {
  const int64_t outputs = dy.shape[axis];
  const int64_t taps = form.cubic ? 4 : 2;
  const double ratio = form.ratios.at(axis - 2);
  const double reach = static_cast<double>(taps) / 2;
  const double beyond =
      (static_cast<double>(outputs - 1) + form.shift) * ratio - form.shift - static_cast<double>(inputs);
  const double span = (2 * reach + (beyond < 0 ? 0 : beyond + 1)) / ratio;
  const int64_t count = span < static_cast<double>(outputs) ? static_cast<int64_t>(std::ceil(span)) : outputs;

  Dims shape = table_shape(dy, axis, count, inputs);
  const Temporary index = target.temporary(DType::kInt64, shape);
  const Temporary weights = target.temporary(math_type(dy.dtype), shape);
  map(target,
      formulas::nearby_output{.tap = Operand::index_along(shape, 0),
                              .input = Operand::index_along(shape, axis + 1),
                              .reach = reach,
                              .ratio = count < outputs ? ratio : 1.0,
                              .shift = form.shift,
                              .latest = outputs - count},
      {.output = index}, weights.dtype);
  shape.insert(0, taps);
  reduce(target,
         formulas::input_weight{
             .tap = Operand::index_along(shape, 0),
             .output = index,
             .ratio = ratio,
             .shift = form.shift,
             .last = inputs - 1,
             .input = Operand::index_along(shape, axis + 2),
             .formula = form.cubic ? formulas::input_weight::cubic() : formulas::input_weight::definition()},
         only_axis(0), {.weight = weights}, weights.dtype);
  return {.selection = select_along(target, dy.unsqueezed(0), axis + 1, index), .weights = weights};
}

// The last stage is the result itself. Those before it must not round.
Temporary stage(const Target& target, const View& from, const View& result, int axis, bool is_last) {
  if (is_last) return {result, nullptr};
  Dims shape = from.shape;
  shape[axis] = result.shape[axis];
  return target.temporary_like(result, math_type(result.dtype), shape);
}

}  // namespace

void resize(const Target& target, const Resizing& form, const View& x, const View& y) {
  if (y.empty()) return;
  Temporary from{x, nullptr};
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Temporary to = stage(target, from, y, axis, axis == 2);
    const Taps taps = taps_of(target, form, from, axis, y.shape[axis]);
    gather_weighted(target, taps.selection, taps.weights, to.unsqueezed(0));
    from = to;
  }
}

void resize_grad(const Target& target, const Resizing& form, const View& dy, const View& dx) {
  if (dx.empty() || dy.empty()) {
    zero(target, dx);
    return;
  }
  Temporary from{dy, nullptr};
  for (int axis = 2; axis < dx.rank(); ++axis) {
    const Temporary to = stage(target, from, dx, axis, axis == dx.rank() - 1);
    if (form.antialias) {
      const Taps taps = wide_taps(target, form, to, axis, from.shape[axis]);
      zero(target, to);
      scatter(target, taps.selection, from.unsqueezed(0), {.merge = Merge::kSum, .weights = taps.weights});
    } else {
      const Taps taps = taps_back(target, form, from, axis, dx.shape[axis]);
      gather_weighted(target, taps.selection, taps.weights, to.unsqueezed(0));
    }
    from = to;
  }
}

}  // namespace paddle_opencl::compute
