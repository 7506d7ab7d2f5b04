#include "compute/reduce/sum_to.h"

#include "compute/copy/cast.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {

Term::Term(Formula formula) : plain_(formula) {
  const size_t body = formula.find("=>") + 2;
  summed_ = fmt::format("{} total = SUM({}); total", formula.substr(0, body), formula.substr(body));
}

void sum_to(const Target& target, const Term& term, const Operands& inputs, const View& to) {
  const Dims& shape = inputs[0].view.shape;
  const View out = to.with_rank(shape.size());
  AxisSet axes;
  for (int axis = 0; axis < shape.size(); ++axis) axes[axis] = out.shape[axis] != shape[axis];
  if (axes.none()) {
    map(target, term.plain(), inputs, {out});
  } else if (is_complex(out.dtype)) {
    const Temporary terms = target.temporary(out.dtype, shape);
    map(target, term.plain(), inputs, {terms});
    sum_to(target, terms, out);
  } else {
    reduce(target, term.summed(), inputs, axes, {.per_row = {out}});
  }
}

void sum_to(const Target& target, const View& from, const View& to) {
  static const Term itself("x => x");
  if (to.with_rank(from.rank()).shape == from.shape) {
    cast(target, from, to.with_rank(from.rank()));
  } else {
    sum_to(target, itself, {from.parts()}, to.parts());
  }
}

}  // namespace paddle_opencl::compute
