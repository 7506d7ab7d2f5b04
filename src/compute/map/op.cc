#include "compute/map/op.h"

#include "compute/core/memo.h"
#include "compute/formula/composer.h"
#include "compute/formula/derivative.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

// With the parameters x, dy and the attributes.
Formula derived_gradient(Formula value) {
  Composer composer;
  std::vector<Expr> arguments;
  Expr dy;
  for (const Variable& each : value.tree().parameters()) {
    arguments.push_back(composer.input({}, each.name));
    if (!dy) dy = composer.input({}, "dy");
  }
  return composer.finish(
      {composer.apply("dy, slope => dy * slope", {dy, composer.apply(derivative(value, 0), arguments)})});
}

}  // namespace

Formula ElementwiseOp::gradient(DType dtype, int tensor) const {
  const std::string_view text = (tensor == 0 ? grad : grad_b).for_type(dtype);
  require(!text.empty(), "{} has no gradient", name);
  if (text != kDerived) return text;
  return memoized(formula(), [&] { return derived_gradient(formula()); });
}

}  // namespace paddle_opencl::compute
