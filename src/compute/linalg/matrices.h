#pragma once

#include "compute/copy/copy.h"
#include "compute/formula/formula.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// A batch of matrices [batch, height, width] of floats or complex numbers in a math type, with any strides. Its parts
// share its memory and keep it alive, and its arithmetic makes new ones.
class Matrices : public Temporary {
 public:
  Matrices(const Target& target, Temporary elements) : Temporary(std::move(elements)), target_(&target) {}

  const Target& target() const { return *target_; }
  int64_t batch() const { return shape[0]; }
  int64_t height() const { return shape[1]; }
  int64_t width() const { return shape[2]; }

  Matrices rows(int64_t first, int64_t count) const { return part(sliced(1, first, count)); }
  Matrices columns(int64_t first, int64_t count) const { return part(sliced(2, first, count)); }
  Matrices rows_from(int64_t first) const { return rows(first, height() - first); }
  Matrices columns_from(int64_t first) const { return columns(first, width() - first); }
  Matrices transposed() const { return part(swapped(1, 2)); }
  Matrices diagonal_row() const { return part(diagonal(1, 2).unsqueezed(1)); }

  // Others of the same batch and dtype. The first is uninitialised.
  Matrices blank(int64_t height, int64_t width) const;
  Matrices zeros(int64_t height, int64_t width) const;
  Matrices identity(int64_t height, int64_t width) const;
  // A copy whose rows, or whose columns, are contiguous.
  Matrices by_rows() const;
  Matrices by_columns() const { return transposed().by_rows().transposed(); }

  Matrices conjugate() const;
  Matrices adjoint() const { return conjugate().transposed(); }
  Matrices triangle(Triangle side, int64_t diagonal = 0) const;
  Matrices lower(int64_t diagonal = 0) const { return triangle(Triangle::kLower, diagonal); }
  Matrices upper(int64_t diagonal = 0) const { return triangle(Triangle::kUpper, diagonal); }
  Matrices unit_lower() const;
  // The Hermitian matrices with the same lower triangle.
  Matrices mirrored() const;
  // Row i of the result is row order[i], for an int64 [batch, rows]; and the reverse, for a permutation.
  Matrices picked_rows(const View& order) const;
  Matrices placed_rows(const View& order) const;

  // A formula on each real part and real operands that broadcast against the matrices.
  Matrices each_part(Formula formula, const Operands& others = {}) const;
  // Element by element, with real or complex numbers that broadcast. Zero over anything is zero.
  Matrices times(const View& factors) const;
  Matrices over(const View& divisors) const;

  Matrices operator*(const Matrices& other) const;
  Matrices operator+(const Matrices& other) const;
  Matrices operator-(const Matrices& other) const;
  Matrices operator-() const { return each_part("x => -x"); }
  // Sets only the real parts.
  void set_diagonal_to_one() const;
  // In place. No element of a or b is one of these, though their rows may interleave.
  void subtract_product(const Matrices& a, const Matrices& b) const;

 private:
  Matrices part(const View& view) const { return {*target_, {view, owner}}; }
  Matrices combined(Formula formula, const Operands& inputs) const;

  const Target* target_;
};

}  // namespace paddle_opencl::compute
