// Eigenvalues, singular values, and what is built on them.

#include "compute/linalg/diagonals.formula.h"
#include "compute/linalg/spectrum.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/linalg/matrix_batch.h"

namespace paddle_opencl::plugin {
namespace {

void write_values(const MatrixBatch& batch, Out out, In x, const Matrices& values) {
  batch.write(out, x.dtype(), values, Dims{values.width()});
}

// Element (i, j) is value j less value i.
Matrices gaps(const Matrices& values) { return values - values.transposed(); }

void set_diagonal(const Matrices& matrices, const View& values) {
  compute::cast(matrices.target(), values, matrices.diagonal_row());
}

void eigh(const Context& ctx, In x, Text triangle, Out values, Out vectors) {
  require(triangle == "L" || triangle == "U", "UPLO must be 'L' or 'U', not '{}'", triangle);
  const MatrixBatch batch(ctx, x);
  const Matrices a = batch.square(x);
  const auto found = compute::hermitian_eigensystem(triangle == "L" ? a : a.adjoint());
  write_values(batch, values, x, found.values);
  batch.write(vectors, x.dtype(), found.vectors);
}

// Equal eigenvalues do no harm unless the loss depends on their vectors.
void eigh_grad(const Context& ctx, In values, In vectors, In dvalues, In dvectors, Out dx) {
  const MatrixBatch batch(ctx, vectors);
  const Matrices v = batch.of(vectors), turn = v.adjoint() * batch.of(dvectors);
  const Matrices middle = (turn - turn.adjoint()).each_part("x => x / 2").over(gaps(batch.row_of(values)));
  set_diagonal(middle, batch.row_of(dvalues));
  batch.write_gradient(dx, vectors, v * middle * v.adjoint());
}

void eigvalsh(const Context& ctx, In x, Text triangle, bool /*is_test*/, Out values, Out vectors) {
  eigh(ctx, x, triangle, values, vectors);
}

void eigvalsh_grad(const Context& ctx, In vectors, In dvalues, Text /*triangle*/, bool /*is_test*/, Out dx) {
  const MatrixBatch batch(ctx, vectors);
  const Matrices v = batch.of(vectors);
  batch.write_gradient(dx, vectors, v.times(batch.row_of(dvalues)) * v.adjoint());
}

// eig and eigvals themselves fall back to the host's LAPACK, as they do under CUDA.
void eig_grad(const Context& ctx, In values, In vectors, Maybe dvalues, Maybe dvectors, Out dx) {
  const MatrixBatch batch(ctx, vectors);
  const Matrices v = batch.of(vectors), adjoint = v.adjoint();
  Matrices middle = v.zeros(v.height(), v.height());
  if (dvectors) {  // which keep their lengths
    const Matrices turn = adjoint * batch.of(*dvectors);
    middle = (turn - (adjoint * v).times(turn.diagonal_row().real())).over(gaps(batch.row_of(values)).conjugate());
  }
  set_diagonal(middle, dvalues ? batch.row_of(*dvalues) : v.zeros(1, v.height()));
  batch.write_gradient(dx, vectors, compute::lu(adjoint).solve(middle * adjoint));
}

void svd(const Context& ctx, In x, bool full, Out u, Out values, Out adjoint_v) {
  const MatrixBatch batch(ctx, x);
  const compute::Svd found = compute::svd(batch.of(x), full);
  batch.write(u, x.dtype(), found.u);
  write_values(batch, values, x, found.values);
  batch.write(adjoint_v, x.dtype(), found.v.adjoint());
}

// The columns that complete a full U or V are not unique, and take no part.
void svd_grad(const Context& ctx, In x, In given_u, In adjoint_v, In values, Maybe du, Maybe adjoint_dv, Maybe dvalues,
              bool /*full*/, Out dx) {
  const MatrixBatch batch(ctx, x);
  const Matrices s = batch.row_of(values);
  const int64_t size = s.width();
  const Matrices u = batch.of(given_u).columns(0, size), v = batch.of(adjoint_v).rows(0, size).adjoint();
  // The gradient is U middle V*, and for a side that is longer than the other, a part outside its span.
  Matrices middle = u.zeros(size, size), outside = u.zeros(u.height(), v.height());
  const auto through = [&](const Matrices& side, const Matrices& dside, const Matrices& other) {
    const Matrices turn = side.adjoint() * dside;
    const Matrices within =
        (turn - turn.adjoint())
            .each_part("x, s, t, i, j => where(x == 0, 0, where(i == j, x / (4 * s), x * (s / (s + t)) / (s - t)))",
                       {s, s.transposed(), Operand::index_along({size, 1}, 0), Operand::index_along({size}, 0)});
    return std::pair(
        within, side.height() > size ? std::optional((dside - side * turn).over(s) * other.adjoint()) : std::nullopt);
  };
  if (du) {
    const auto [within, beyond] = through(u, batch.of(*du).columns(0, size), v);
    middle = within;
    outside = beyond.value_or(outside);
  }
  if (adjoint_dv) {
    const auto [within, beyond] = through(v, batch.of(*adjoint_dv).rows(0, size).adjoint(), u);
    middle = middle + within.adjoint();
    if (beyond) outside = beyond->adjoint();
  }
  if (dvalues) compute::copy(ctx, batch.row_of(*dvalues), middle.diagonal_row().real());
  batch.write_gradient(dx, x, u * middle * v.adjoint() + outside);
}

void svdvals(const Context& ctx, In x, Out values) {
  const MatrixBatch batch(ctx, x);
  write_values(batch, values, x, compute::singular_values(batch.of(x)));
}

void svdvals_grad(const Context& ctx, In x, In dvalues, Out dx) {
  const MatrixBatch batch(ctx, x);
  const compute::Svd found = compute::svd(batch.of(x));
  batch.write_gradient(dx, x, found.u.times(batch.row_of(dvalues)) * found.v.adjoint());
}

// A rank cannot be NaN, so this waits to see whether the values of a matrix are.
void require_rank(const Matrices& values) {
  const Temporary spoilt = values.target().temporary(DType::kInt32, {values.batch(), 1, 1});
  compute::reduce(values.target(), "x => count = SUM(number(x != x)); count", {values}, compute::only_axis(2),
                  {.per_row = {spoilt}});
  if (const auto failure = compute::first_failure(values.target(), spoilt.flat())) {
    fail(ErrorKind::kInvalidArgument, "matrix {} of the batch has a NaN or an infinity, so it has no rank",
         failure->matrix);
  }
}

// Counts the values above both tolerances, which broadcast against the batch. A negative relative one means the usual
// one, unless there is an absolute one.
void count_rank(const Context& ctx, In x, Operand absolute, Operand relative, bool hermitian, Out out) {
  const MatrixBatch batch(ctx, x);
  const Matrices a = hermitian ? batch.square(x) : batch.of(x);
  const Matrices values = hermitian ? compute::hermitian_eigensystem(a).values : compute::singular_values(a);
  require_rank(values);
  Dims shape =
      compute::broadcast_shapes(batch.shape(), compute::broadcast_shapes(absolute.view.shape, relative.view.shape));
  const View to = ctx.output(out, DataType::INT64, shape);
  shape.push_back(values.width());
  for (Operand* tolerance : {&absolute, &relative}) {
    if (tolerance->is_tensor()) tolerance->view = tolerance->view.unsqueezed(tolerance->view.rank());
  }
  compute::reduce(
      ctx,
      formulas::matrix_rank{.value = values.reshaped(batch.shape({values.width()})).broadcast_to(shape),
                            .atol = absolute,
                            .rtol = relative,
                            .usual_rtol = epsilon_of(a.dtype) * static_cast<double>(std::max(a.height(), a.width()))},
      compute::only_axis(to.rank()), {.rank = to.unsqueezed(to.rank())});
}

void matrix_rank(const Context& ctx, In x, float tolerance, bool by_default, bool hermitian, Out out) {
  count_rank(ctx, x, by_default ? 0.0 : tolerance, by_default ? -1.0 : 0.0, hermitian, out);
}

void matrix_rank_tol(const Context& ctx, In x, In tolerance, bool by_default, bool hermitian, Out out) {
  count_rank(ctx, x, ctx.view(tolerance), by_default ? -1.0 : 0.0, hermitian, out);
}

void matrix_rank_atol_rtol(const Context& ctx, In x, In absolute, Maybe relative, bool hermitian, Out out) {
  count_rank(ctx, x, ctx.view(absolute), relative ? Operand(ctx.view(*relative)) : Operand(-1.0), hermitian, out);
}

// For matrices of full rank. A wide one gets the shortest solution.
Matrices solve_by_qr(const Matrices& a, const Matrices& b) {
  const bool tall = a.height() >= a.width();
  const int64_t size = std::min(a.height(), a.width());
  const compute::Qr factors(tall ? a : a.adjoint());
  const compute::Triangular r{factors.r(size), compute::Triangle::kUpper};
  invertible(r.elements);
  return tall ? r.solve(factors.q(size).adjoint() * b) : factors.q(size) * r.adjoint().solve(b);
}

// LAPACK's drivers other than gels differ only in what they report.
void lstsq(const Context& ctx, In x, In y, const Scalar& cutoff, Text driver, Out solution, Out residuals, Out rank,
           Out values) {
  require(driver == "gels" || driver == "gelsy" || driver == "gelsd" || driver == "gelss", "there is no driver '{}'",
          driver);
  const MatrixBatch batch(ctx, x, y);
  const Matrices a = batch.of(x), b = batch.of(y);
  require(a.height() == b.height() && a.dtype == b.dtype,
          "x of shape {} does not fit y of shape {}, or their dtypes differ", shape_of(x), shape_of(y));
  bool has_residuals = a.height() > a.width() && driver != "gelsy";
  const auto by_svd = [&] {
    const auto [u, s, v] = compute::svd(a);
    require_rank(s);
    const Matrices inverses = s.blank(1, s.width());
    const Temporary counts = ctx.temporary(DType::kInt32, {2, a.batch(), 1, 1});
    compute::reduce(
        ctx,
        formulas::pseudoinverse_values{
            .value = s, .cutoff = cutoff.to<double>() < 0 ? epsilon_of(a.dtype) : cutoff.to<double>(), .n = a.width()},
        compute::only_axis(2), {.inverse = inverses, .rank = counts.at(0, 0), .deficiency = counts.at(0, 1)});
    batch.write(rank, DataType::INT32, counts.at(0, 0), Dims{});
    write_values(batch, values, x, s);
    has_residuals = has_residuals && !compute::first_failure(ctx, counts.at(0, 1).flat());
    return v.times(inverses) * (u.adjoint() * b);
  };
  const Matrices found = driver == "gels" ? solve_by_qr(a, b) : by_svd();
  batch.write(solution, x.dtype(), found);
  const View to = ctx.output(residuals, x.dtype(), has_residuals ? batch.shape({b.width()}) : Dims{0});
  if (has_residuals) compute::sum_to(ctx, "x => x * x", {a * found - b}, to.reshaped({a.batch(), 1, b.width()}));
}

const KernelGroup kEigSvdKernels([](Registry& registry) {
  constexpr DTypes kAll = kFloats | kComplex;

  const KernelOptions mixed{.mixed_dtypes = true};
  registry.add<"eigh", eigh>(kAll);
  registry.add<"eigh_grad", eigh_grad>(kAll, mixed);
  registry.add<"eigvalsh", eigvalsh>(kAll);
  registry.add<"eigvalsh_grad", eigvalsh_grad>(kAll, mixed);
  registry.add<"eig_grad", eig_grad>(kTypes<DataType::FLOAT32, DataType::FLOAT64> | kComplex, mixed);
  registry.add<"svd", svd>(kAll);
  registry.add<"svd_grad", svd_grad>(kAll, mixed);
  registry.add<"svdvals", svdvals>(kAll);
  registry.add<"svdvals_grad", svdvals_grad>(kAll, mixed);
  registry.add<"matrix_rank", matrix_rank>(kAll);
  registry.add<"matrix_rank_tol", matrix_rank_tol>(kAll, mixed);
  registry.add<"matrix_rank_atol_rtol", matrix_rank_atol_rtol>(kAll, mixed);
  registry.add<"lstsq", lstsq>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
