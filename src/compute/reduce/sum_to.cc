#include "compute/reduce/sum_to.h"

#include "compute/copy/cast.h"
#include "compute/formula/composer.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {

void sum_to(const Target& target, Formula term, const Operands& inputs, const View& to) {
  const Dims& shape = inputs[0].view.shape;
  const View out = to.with_rank(shape.size());
  AxisSet axes;
  for (int axis = 0; axis < shape.size(); ++axis) axes[axis] = out.shape[axis] != shape[axis];
  if (axes.none()) {
    map(target, term, inputs, {out});
  } else if (is_complex(out.dtype)) {
    const Temporary terms = target.temporary(out.dtype, shape);
    map(target, term, inputs, {terms});
    sum_to(target, terms, out);
  } else {
    reduce(target, summed(term), inputs, axes, {.per_row = {out}});
  }
}

void sum_to(const Target& target, const View& from, const View& to) {
  if (to.with_rank(from.rank()).shape == from.shape) {
    cast(target, from, to.with_rank(from.rank()));
  } else {
    sum_to(target, "x => x", {from.parts()}, to.parts());
  }
}

}  // namespace paddle_opencl::compute
