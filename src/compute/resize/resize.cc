#include "compute/resize/resize.h"

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

// The inputs of each output along one axis, and their weights, on a new first axis. The edges repeat.
struct Taps {
  Selection selection;
  Temporary weights;
};

Taps taps_of(const Target& target, const Resizing& form, const View& x, int axis, int64_t outputs) {
  Dims shape = Dims::filled(x.rank() + 1, 1);
  shape[0] = form.cubic ? 4 : 2;
  shape[axis + 1] = outputs;
  const Temporary index = target.temporary(DType::kInt64, shape);
  const Temporary weights = target.temporary(math_type(x.dtype), shape);
  // The cubic is Keys's, with a = -0.75.
  map(target,
      form.cubic
          ? "tap, o, ratio, shift, last => at = (o + shift) * ratio - shift, i = floor(at) + tap - 1, d = fabs(at - i);"
            "clip(i, C(0), last), where(d <= 1, (C(1.25) * d - C(2.25)) * d * d + 1, ((C(3.75) - C(0.75) * d) * d - 6) "
            "* d + 3)"
          : "tap, o, ratio, shift, last => at = clip((o + shift) * ratio - shift, C(0), last), i = floor(at) + tap;"
            "smaller(i, last), 1 - fabs(at - i)",
      {Operand::index_along(shape, 0), Operand::index_along(shape, axis + 1), form.ratios.at(axis - 2), form.shift,
       x.shape[axis] - 1},
      {index, weights}, weights.dtype);
  return {.selection = select_along(target, x.unsqueezed(0), axis + 1, index), .weights = weights};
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
  if (dx.empty()) return;
  Temporary from{dy, nullptr};
  for (int axis = 2; axis < dx.rank(); ++axis) {
    const Temporary to = stage(target, from, dx, axis, axis == dx.rank() - 1);
    const Taps taps = taps_of(target, form, to, axis, dy.shape[axis]);
    zero(target, to);
    scatter(target, taps.selection, from, {.merge = Merge::kSum, .with_old = false, .weights = taps.weights});
    from = to;
  }
}

}  // namespace paddle_opencl::compute
