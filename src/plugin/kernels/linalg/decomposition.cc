// The Cholesky, LU and QR factorisations.

#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/linalg/matrix_batch.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Lu;
using compute::Triangle;
using compute::Triangular;

// Reads only the triangle that `upper` names.
void cholesky(const Context& ctx, In x, bool upper, Out out) {
  const MatrixBatch batch(ctx, x);
  const Matrices a = batch.square(x);
  const auto [packed, info] = compute::cholesky(upper ? a.adjoint() : a);
  compute::keep_triangle(ctx, compute::with_dtype(ctx, upper ? packed.adjoint() : packed, dtype_of(x.dtype())),
                         ctx.output(out, x.dtype()).reshaped(a.shape), upper ? Triangle::kUpper : Triangle::kLower, 0);
  if (const auto failure = compute::first_failure(ctx, info)) {
    fail(ErrorKind::kInvalidArgument,
         "matrix {} of the batch is not positive definite: its leading minor of order {} is not", failure->matrix,
         failure->pivot);
  }
}

// The gradient is Hermitian.
void cholesky_grad(const Context& ctx, In out, In dout, bool upper, Out dx) {
  const MatrixBatch batch(ctx, out);
  const auto as_lower = [&](In tensor) { return upper ? batch.of(tensor).adjoint() : batch.of(tensor); };
  const Triangular lower{as_lower(out), Triangle::kLower};
  const Matrices middle = (lower.elements.adjoint() * as_lower(dout)).mirrored().each_part("x => x / 2");
  batch.write_gradient(dx, out, lower.solve_right(lower.adjoint().solve(middle)));
}

void lu(const Context& ctx, In x, bool pivoting, Out out, Out pivots, Out infos) {
  const MatrixBatch batch(ctx, x);
  const Lu factors = compute::lu(batch.of(x), pivoting);
  batch.write(out, x.dtype(), factors.packed);
  batch.write(pivots, DataType::INT32, factors.pivots);
  batch.write(infos, DataType::INT32, factors.info);
}

// A pivot that names no row is reported.
Lu given_factors(const MatrixBatch& batch, const Context& ctx, In packed, In pivots) {
  Lu factors{.packed = batch.of(packed)};
  const int64_t steps = std::min(factors.packed.height(), factors.packed.width());
  require(shape_of(pivots) == batch.shape({steps}), "pivots of shape {} do not fit factors of shape {}",
          shape_of(pivots), shape_of(packed));
  factors.pivots = ctx.temporary(DType::kInt32, {factors.packed.batch(), steps});
  compute::map(ctx, "pivot, rows, faults => where(check_index(faults, pivot - 1, rows, -1), pivot, 1)",
               {ctx.view(pivots).reshaped(factors.pivots.shape), factors.packed.height(), Operand::faults()},
               {factors.pivots}, DType::kInt64);
  return factors;
}

// The rows or columns beyond the square come from triangular solves, and pass their gradients back through those.
void lu_grad(const Context& ctx, In x, In out, In pivots, In dout, bool /*pivoting*/, Out dx) {
  const MatrixBatch batch(ctx, out);
  const Lu factors = given_factors(batch, ctx, out, pivots);
  const Triangular lower = factors.lower().adjoint(), upper = factors.upper().adjoint();
  const int64_t size = lower.elements.height();
  const Matrices da = batch.of(dout).by_rows();
  const Matrices square = da.rows(0, size).columns(0, size), right = da.columns_from(size), below = da.rows_from(size);
  const Matrices dlower = square.by_rows(), dupper = square.by_rows();
  if (!right.empty()) {
    lower.solve_in_place(right);
    dlower.subtract_product(right, factors.packed.columns_from(size).adjoint());
  }
  if (!below.empty()) {
    upper.transposed().solve_in_place(below.transposed());
    dupper.subtract_product(factors.packed.rows_from(size).adjoint(), below);
  }
  const Matrices middle = (factors.lower().elements.unit_lower().adjoint() * dlower.lower(-1)).lower(-1) +
                          (dupper.upper() * upper.elements.lower()).upper();
  compute::copy(ctx, upper.solve_right(lower.solve(middle)), square);
  batch.write_gradient(dx, x, da.placed_rows(factors.order()));
}

void lu_unpack(const Context& ctx, In packed, In pivots, bool triangles, bool permutation, Out p, Out l, Out u) {
  const MatrixBatch batch(ctx, packed);
  const Matrices a = batch.of(packed);
  if (permutation) {
    const Temporary order = given_factors(batch, ctx, packed, pivots).order();
    batch.write(p, packed.dtype(), a.identity(a.height(), a.height()).placed_rows(order));
  }
  if (!triangles) return;
  const int64_t steps = std::min(a.height(), a.width());
  batch.write(l, packed.dtype(), a.columns(0, steps).unit_lower());
  batch.write(u, packed.dtype(), a.rows(0, steps).upper());
}

void lu_unpack_grad(const Context& ctx, In packed, In /*pivots*/, In /*l*/, In /*u*/, In /*p*/, In dl, In du,
                    bool triangles, bool /*permutation*/, Out dx) {
  const MatrixBatch batch(ctx, packed);
  const Matrices a = batch.of(packed), da = a.zeros(a.height(), a.width());
  if (triangles) {
    const int64_t steps = std::min(a.height(), a.width());
    compute::copy(ctx, batch.of(dl).lower(-1), da.columns(0, steps));
    compute::add(ctx, da.rows(0, steps), batch.of(du).upper(), da.rows(0, steps));
  }
  batch.write_gradient(dx, packed, da);
}

bool is_transposed(Text form) {
  require(form == "N" || form == "T", "trans must be 'N' or 'T', not '{}'", form);
  return form == "T";
}

void lu_solve(const Context& ctx, In b, In packed, In pivots, Text form, Out out) {
  const MatrixBatch batch(ctx, b, packed);
  const Lu factors = given_factors(batch, ctx, packed, pivots);
  const Matrices sides = batch.of(b);
  require(factors.packed.height() == sides.height() && factors.packed.width() == sides.height(),
          "factors of shape {} do not fit b of shape {}", shape_of(packed), shape_of(b));
  batch.write(out, b.dtype(), is_transposed(form) ? factors.solve_transposed(sides) : factors.solve(sides));
}

void lu_solve_grad(const Context& ctx, In b, In packed, In pivots, In out, In dout, Text form, Out db, Out dpacked) {
  const MatrixBatch batch(ctx, b, packed);
  const Lu factors = given_factors(batch, ctx, packed, pivots);
  const Matrices gradient = is_transposed(form) ? factors.solve(batch.of(dout).conjugate()).conjugate()
                                                : factors.solve_adjoint(batch.of(dout));
  batch.write_gradient(db, b, gradient);
  if (dpacked == nullptr) return;
  const Matrices outer = -(gradient * batch.of(out).adjoint());
  const Matrices da = (is_transposed(form) ? outer.transposed() : outer).picked_rows(factors.order());
  batch.write_gradient(
      dpacked, packed,
      (da * factors.packed.upper().adjoint()).lower(-1) + (factors.packed.unit_lower().adjoint() * da).upper());
}

void qr(const Context& ctx, In x, Text mode, Out q, Out r) {
  require(mode == "reduced" || mode == "complete" || mode == "r", "there is no mode '{}'", mode);
  const MatrixBatch batch(ctx, x);
  const Matrices a = batch.of(x);
  const compute::Qr factors(a);
  const int64_t inner = mode == "complete" ? a.height() : std::min(a.height(), a.width());
  if (mode == "r") {
    ctx.output(q, x.dtype(), {0});
  } else {
    batch.write(q, x.dtype(), factors.q(inner));
  }
  batch.write(r, x.dtype(), factors.r(inner));
}

void qr_grad(const Context& ctx, In x, In given_q, In given_r, In given_dq, In given_dr, Text mode, Out dx) {
  const MatrixBatch batch(ctx, x);
  const Matrices a = batch.of(x), r = batch.of(given_r);
  require(mode != "complete" || a.height() <= a.width(),
          "the complete Q of a tall matrix is not unique, so it has no gradient");
  const int64_t size = r.height();
  const Matrices q = mode == "r" ? compute::Qr(a).q(size) : batch.of(given_q);
  const Matrices dr = given_dr.has_allocation() ? batch.of(given_dr) : r.zeros(size, r.width());
  Matrices dq = mode != "r" && given_dq.has_allocation() ? batch.of(given_dq) : q.zeros(q.height(), size);
  const Matrices da = a.blank(a.height(), a.width());
  if (a.width() > size) {
    dq = dq + a.columns_from(size) * dr.columns_from(size).adjoint();
    compute::copy(ctx, q * dr.columns_from(size), da.columns_from(size));
  }
  const Triangular square{r.columns(0, size), Triangle::kUpper};
  const Matrices middle = (square.elements * dr.columns(0, size).adjoint() - dq.adjoint() * q).mirrored();
  compute::copy(ctx, square.adjoint().solve_right(dq + q * middle), da.columns(0, size));
  batch.write_gradient(dx, x, da);
}

const KernelGroup kDecompositionKernels([](Registry& registry) {
  constexpr DTypes kAll = kFloats | kComplex;
  registry.add<"cholesky", cholesky>(kAll);
  registry.add<"cholesky_grad", cholesky_grad>(kAll);
  registry.add<"lu", lu>(kAll);
  registry.add<"lu_grad", lu_grad>(kAll);
  registry.add<"lu_unpack", lu_unpack>(kAll);
  registry.add<"lu_unpack_grad", lu_unpack_grad>(kAll);
  registry.add<"lu_solve", lu_solve>(kAll);
  registry.add<"lu_solve_grad", lu_solve_grad>(kAll);
  registry.add<"qr", qr>(kAll);
  registry.add<"qr_grad", qr_grad>(kAll);
});

}  // namespace
}  // namespace paddle_opencl::plugin
