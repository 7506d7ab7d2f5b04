#include "compute/linalg/matrices.h"

#include "compute/copy/cast.h"
#include "compute/gemm/matmul.h"
#include "compute/gemm/multiply.h"
#include "compute/index/scatter.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

// Rows that lie a multiple of this apart would meet in a few sets of a cache.
constexpr int64_t kAliasing = 128;
constexpr int64_t kRowPadding = 16;

}  // namespace

void Matrices::set_diagonal_to_one() const {
  map(target(), "one => one", {1.0}, {diagonal_row().real()}, math_type(dtype));
}

Matrices Matrices::blank(int64_t height, int64_t width) const {
  return {target(), target().temporary(dtype, {batch(), height, width})};
}

Matrices Matrices::zeros(int64_t height, int64_t width) const {
  Matrices result = blank(height, width);
  zero(target(), result);
  return result;
}

Matrices Matrices::identity(int64_t height, int64_t width) const {
  Matrices result = zeros(height, width);
  result.set_diagonal_to_one();
  return result;
}

Matrices Matrices::by_rows() const {
  Matrices result = blank(height(), width() + (width() % kAliasing == 0 ? kRowPadding : 0)).columns(0, width());
  copy(target(), *this, result);
  return result;
}

Matrices Matrices::conjugate() const {
  return is_complex(dtype) ? Matrices(target(), conjugated(target(), *this)) : *this;
}

Matrices Matrices::triangle(Triangle side, int64_t diagonal) const {
  Matrices result = blank(height(), width());
  keep_triangle(target(), *this, result, side, diagonal);
  return result;
}

Matrices Matrices::unit_lower() const {
  Matrices result = lower(-1);
  result.set_diagonal_to_one();
  return result;
}

Matrices Matrices::mirrored() const {
  const Matrices below = lower(-1);
  Matrices result = below + below.adjoint();
  copy(target(), diagonal_row().real(), result.diagonal_row().real());
  return result;
}

Matrices Matrices::picked_rows(const View& order) const {
  Matrices result = blank(order.shape[1], width());
  gather(target(), select_along(target(), *this, 1, order.unsqueezed(2)), result);
  return result;
}

Matrices Matrices::placed_rows(const View& order) const {
  Matrices result = blank(height(), width());
  scatter(target(), select_along(target(), result, 1, order.unsqueezed(2)), *this, {.distinct = true});
  return result;
}

Matrices Matrices::each_part(Formula formula, const Operands& others) const {
  Matrices result = blank(height(), width());
  Operands inputs{parts()};
  for (Operand other : others) {
    if (is_complex(dtype) && other.view.rank() > 0) other.view = other.view.unsqueezed(other.view.rank());
    inputs.push_back(other);
  }
  map(target(), formula, inputs, {result.parts()});
  return result;
}

Matrices Matrices::combined(Formula formula, const Operands& inputs) const {
  Matrices result(target(), target().temporary(dtype, broadcast_shapes(inputs[0].view.shape, inputs[1].view.shape)));
  map(target(), formula, inputs, {result});
  return result;
}

Matrices Matrices::times(const View& factors) const {
  if (!is_complex(factors.dtype)) return each_part(elementwise("multiply").formula(), {factors});
  return combined(elementwise("multiply").formula(DType::kComplex64), {*this, factors});
}

Matrices Matrices::over(const View& divisors) const {
  if (!is_complex(divisors.dtype)) return each_part("x, y => where(x == 0, 0, x / y)", {divisors});
  return combined("complex x, complex y => complex_where(complex_nonzero(x), complex_divide(x, y), x)",
                  {*this, divisors});
}

Matrices Matrices::operator*(const Matrices& other) const {
  Matrices result = blank(height(), other.width());
  matmul(target(), *this, other, result);
  return result;
}

Matrices Matrices::operator+(const Matrices& other) const {
  return combined(elementwise("add").formula(dtype), {*this, other});
}

Matrices Matrices::operator-(const Matrices& other) const {
  return combined(elementwise("subtract").formula(dtype), {*this, other});
}

void Matrices::subtract_product(const Matrices& a, const Matrices& b) const {
  if (empty() || a.empty()) return;
  constexpr Scaling kSubtracts{.alpha = -1, .beta = 1};
  if (is_complex(dtype)) return matmul(target(), a, b, *this, kSubtracts);
  gemm::multiply(target(), a.unsqueezed(3), b.unsqueezed(1), unsqueezed(2), {.scaling = kSubtracts});
}

}  // namespace paddle_opencl::compute
