#include "compute/formula/operand.h"

#include <bit>

namespace paddle_opencl::compute {

Operand::Operand(double value) : Operand(Kind::kScalar, DType::kFloat64, std::bit_cast<int64_t>(value)) {}

Operand Operand::position(const Dims& shape, const Dims& steps, int64_t start) {
  Operand result(Kind::kPosition, DType::kInt64, start);
  result.view.shape = shape;
  result.view.strides = steps;
  return result;
}

Operand Operand::indexed(const View& base) {
  Operand result(base);
  result.kind = Kind::kIndexed;
  return result;
}

Operand Operand::index_along(const Dims& shape, int axis) {
  Dims steps = Dims::filled(shape.size(), 0);
  if (!shape.empty()) steps[axis] = 1;
  return position(shape, steps);
}

}  // namespace paddle_opencl::compute
