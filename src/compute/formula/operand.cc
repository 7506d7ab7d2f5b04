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

Operand Operand::indexed(const View& base, int64_t largest_key) {
  Operand result(base);
  result.largest_key = largest_key;
  result.kind = Kind::kIndexed;
  return result;
}

Operand Operand::generator_seed(uint64_t seed) {
  Operand result(seed);
  result.is_random_state = true;
  return result;
}

Operand Operand::index_along(const Dims& shape, int axis) {
  Dims steps = Dims::filled(shape.size(), 0);
  if (!shape.empty()) steps[axis] = 1;
  return position(shape, steps);
}

Dims common_shape(const Operands& operands) {
  Dims shape;
  for (const Operand& each : operands) shape = broadcast_shapes(shape, each.view.shape);
  return shape;
}

}  // namespace paddle_opencl::compute
