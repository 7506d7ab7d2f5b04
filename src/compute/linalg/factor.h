#pragma once

#include <vector>

#include "compute/linalg/triangular.h"

namespace paddle_opencl::compute {

// `info` is an int32 for each matrix: 0, or the number of its first bad pivot, from 1.
struct Failure {
  int64_t matrix, pivot;
};
// Waits for the device.
std::optional<Failure> first_failure(const Target& target, const View& info);

// a = L L*, from the lower triangle of a.
struct Cholesky {
  Matrices packed;  // L, with anything above it
  Temporary info;
};
Cholesky cholesky(const Matrices& a);

// a = P L U, as LAPACK packs it.
struct Lu {
  Matrices packed;
  Temporary pivots;  // int32 [batch, steps]: the row that each step swapped with, from 1
  Temporary info;

  // int64 [batch, height]: the row of a that each row of L U is.
  Temporary order() const;
  Triangular lower() const;
  Triangular upper() const;
  // These are for square matrices.
  Matrices solve(const Matrices& b) const;
  Matrices solve_transposed(const Matrices& b) const;
  Matrices solve_adjoint(const Matrices& b) const { return solve_transposed(b.conjugate()).conjugate(); }
  Matrices inverse() const { return solve(packed.identity(packed.height(), packed.height())); }

  // Each is [batch, 1, 1], and the logarithm is real.
  struct Determinant {
    Temporary value, sign, logarithm;
  };
  Determinant determinant() const;
};
Lu lu(const Matrices& a, bool pivoting = true);

// The transposed cofactors of square matrices, singular ones too.
Matrices adjugate(const Matrices& a);

// a = Q R, by Householder reflections.
class Qr {
 public:
  explicit Qr(const Matrices& a);

  Matrices q(int64_t columns) const;
  Matrices r(int64_t rows) const { return work_.rows(0, rows).upper(); }

 private:
  // The reflections of one panel, which together are I - V T V*.
  struct Reflector {
    Matrices v, t;
  };

  Matrices work_;
  int64_t width_;  // of a panel
  std::vector<Reflector> panels_;
};

}  // namespace paddle_opencl::compute
