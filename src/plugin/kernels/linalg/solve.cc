// Linear systems, inverses and determinants.

#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/linalg/matrix_batch.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Triangle;
using compute::Triangular;

Triangle side_of(bool upper) { return upper ? Triangle::kUpper : Triangle::kLower; }

void require_fit(const Matrices& a, const Matrices& b) {
  require(a.height() == b.height() && a.dtype == b.dtype, "{} rows of {} cannot be solved for {} rows of {}",
          a.height(), info(a.dtype).name, b.height(), info(b.dtype).name);
}

void triangular_solve(const Context& ctx, In x, In y, bool upper, bool transpose, bool unit, Out out) {
  const Systems systems(ctx, x, y);
  const Triangular a{systems.matrices().square(x), side_of(upper), unit};
  const Matrices b = systems.sides(y);
  require_fit(a.elements, b);
  systems.write((transpose ? a.transposed() : a).solve(b), out, y.dtype());
}

void triangular_solve_grad(const Context& ctx, In x, In y, In out, In dout, bool upper, bool transpose, bool unit,
                           Out dx, Out dy) {
  const Systems systems(ctx, x, y);
  const Triangular a{systems.matrices().of(x), side_of(upper), unit};
  const Matrices db = (transpose ? a.transposed() : a).adjoint().solve(systems.sides(dout));
  systems.sum_into(db, ctx.output_like(dy, y));
  if (dx == nullptr) return;
  const Matrices da = -(db * systems.sides(out).adjoint());
  systems.matrices().write_gradient(dx, x,
                                    (transpose ? da.transposed() : da)
                                        .triangle(a.side, !unit   ? 0
                                                          : upper ? 1
                                                                  : -1));
}

// With a = L L*.
Matrices solve_factored(const Matrices& factor, bool upper, const Matrices& b) {
  require_fit(factor, b);
  const Triangular lower{upper ? factor.adjoint() : factor, Triangle::kLower};
  return lower.adjoint().solve(lower.solve(b));
}

void cholesky_solve(const Context& ctx, In b, In factor, bool upper, Out out) {
  const Systems systems(ctx, factor, b);
  systems.write(solve_factored(systems.matrices().square(factor), upper, systems.sides(b)), out, b.dtype());
}

void cholesky_solve_grad(const Context& ctx, In b, In factor, In out, In dout, bool upper, Out db, Out dfactor) {
  const Systems systems(ctx, factor, b);
  const Matrices triangle = systems.matrices().of(factor).triangle(side_of(upper));
  const Matrices gradient = solve_factored(triangle, upper, systems.sides(dout));
  systems.sum_into(gradient, ctx.output_like(db, b));
  if (dfactor == nullptr) return;
  const Matrices half = gradient * systems.sides(out).adjoint(), da = -(half + half.adjoint());
  systems.matrices().write_gradient(dfactor, factor, (upper ? triangle * da : da * triangle).triangle(side_of(upper)));
}

// As in NumPy 1, y is vectors if it has one axis, or the shape of x without its last.
bool has_vectors(In x, In y) {
  return y.dims().size() == 1 || y.dims() == common::slice_ddim(x.dims(), 0, x.dims().size() - 1);
}

View as_columns(const View& view, bool vectors) { return vectors ? view.unsqueezed(view.rank()) : view; }

void solve(const Context& ctx, In x, In y, Out out) {
  const bool vectors = has_vectors(x, y);
  const View sides = as_columns(ctx.view(y), vectors);
  const Systems systems(ctx, shape_of(x), sides.shape);
  const Matrices a = systems.matrices().square(x), b = systems.sides(sides);
  require_fit(a, b);
  Dims shape = systems.shape();
  if (vectors) shape.erase(shape.size() - 1);
  const Matrices solutions = invertible(a).solve(b);
  systems.write(solutions, ctx.output(out, x.dtype(), shape));
}

void solve_grad(const Context& ctx, In x, In y, In out, In dout, Out dx, Out dy) {
  const auto columns = [&](const View& view) { return as_columns(view, has_vectors(x, y)); };
  const Systems systems(ctx, shape_of(x), columns(ctx.view(y)).shape);
  const Matrices db = compute::lu(systems.matrices().of(x)).solve_adjoint(systems.sides(columns(ctx.view(dout))));
  if (const Output to = ctx.output_like(dy, y)) systems.sum_into(db, columns(*to));
  if (dx != nullptr) systems.matrices().write_gradient(dx, x, -(db * systems.sides(columns(ctx.view(out))).adjoint()));
}

void inverse(const Context& ctx, In x, Out out) {
  const MatrixBatch batch(ctx, x);
  batch.write(out, x.dtype(), invertible(batch.square(x)).inverse());
}

Matrices through_inverse(const Matrices& inverse, const Matrices& gradient) {
  const Matrices adjoint = inverse.adjoint();
  return -(adjoint * gradient * adjoint);
}

void inverse_grad(const Context& ctx, In out, In dout, Out dx) {
  const MatrixBatch batch(ctx, out);
  batch.write_gradient(dx, out, through_inverse(batch.of(out), batch.of(dout)));
}

// By repeated squaring, for a positive exponent.
template <class Value>
Value raised(const Value& base, int64_t exponent) {
  if (exponent == 1) return base;
  const Value half = raised(base, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * base;
}

void matrix_power(const Context& ctx, In x, int exponent, Out out) {
  const MatrixBatch batch(ctx, x);
  const Matrices a = batch.square(x);
  batch.write(out, x.dtype(),
              exponent == 0 ? a.identity(a.height(), a.height())
                            : raised(exponent < 0 ? invertible(a).inverse() : a, std::abs(int64_t{exponent})));
}

// The gradient of a power is the change of the adjoint's power along the given gradient.
struct Changing {
  Matrices value, change;

  Changing operator*(const Changing& other) const {
    return {value * other.value, value * other.change + change * other.value};
  }
};

void matrix_power_grad(const Context& ctx, In x, In /*out*/, In dout, int exponent, Out dx) {
  if (exponent == 0) {
    ctx.zeros(dx, x.dtype(), x);
    return;
  }
  const MatrixBatch batch(ctx, x);
  const Matrices base = exponent < 0 ? compute::lu(batch.of(x)).inverse() : batch.of(x);
  const Matrices gradient = raised(Changing{base.adjoint(), batch.of(dout)}, std::abs(int64_t{exponent})).change;
  batch.write_gradient(dx, x, exponent < 0 ? through_inverse(base, gradient) : gradient);
}

void determinant(const Context& ctx, In x, Out out) {
  const MatrixBatch batch(ctx, x);
  batch.write(out, x.dtype(), compute::lu(batch.square(x)).determinant().value, Dims{});
}

void determinant_grad(const Context& ctx, In x, In /*out*/, In dout, Out dx) {
  const MatrixBatch batch(ctx, x);
  batch.write_gradient(dx, x, compute::adjugate(batch.of(x)).adjoint().times(batch.number_of(ctx.view(dout))));
}

void slogdet_v2(const Context& ctx, In x, Out sign, Out logarithm) {
  const MatrixBatch batch(ctx, x);
  const auto found = compute::lu(batch.square(x)).determinant();
  batch.write(sign, x.dtype(), found.sign, Dims{});
  batch.write(logarithm, x.dtype(), found.logarithm, Dims{});
}

void slogdet(const Context& ctx, In x, Out out) {
  const MatrixBatch batch(ctx, x);
  const auto found = compute::lu(batch.square(x)).determinant();
  Dims shape = batch.shape();
  shape.insert(0, 2);
  const View to = ctx.output(out, x.dtype(), shape);
  compute::cast(ctx, found.sign.reshaped(batch.shape()), to.at(0, 0));
  compute::cast(ctx, found.logarithm.reshaped(batch.shape()), to.at(0, 1));
}

// Only a complex sign moves with the matrix.
void logarithm_gradient(const Context& ctx, In x, const View& sign, const View& dsign, const View& dlogarithm, Out dx) {
  const MatrixBatch batch(ctx, x);
  Matrices scale = batch.number_of(dlogarithm);
  if (is_complex(sign.dtype)) {
    const Matrices real = std::exchange(scale, batch.number_of(sign).blank(1, 1));
    compute::map(ctx, "d, complex sign, complex dsign => turn = complex_chain(dsign, sign); complex_of(d, turn.im)",
                 {real.real(), batch.number_of(sign), batch.number_of(dsign)}, {scale});
  }
  batch.write_gradient(dx, x, compute::lu(batch.of(x)).inverse().adjoint().times(scale));
}

void slogdet_grad(const Context& ctx, In x, In out, In dout, Out dx) {
  logarithm_gradient(ctx, x, ctx.view(out).at(0, 0), ctx.view(dout).at(0, 0), ctx.view(dout).at(0, 1), dx);
}

void slogdet_v2_grad(const Context& ctx, In x, In sign, In /*logarithm*/, In dsign, In dlogarithm, Out dx) {
  logarithm_gradient(ctx, x, ctx.view(sign), ctx.view(dsign), ctx.view(dlogarithm), dx);
}

const KernelGroup kSolveKernels([](Registry& registry) {
  constexpr DTypes kAll = kFloats | kComplex;
  registry.add<"triangular_solve", triangular_solve>(kAll);
  registry.add<"triangular_solve_grad", triangular_solve_grad>(kAll);
  registry.add<"cholesky_solve", cholesky_solve>(kAll);
  registry.add<"cholesky_solve_grad", cholesky_solve_grad>(kAll);
  registry.add<"solve", solve>(kAll);
  registry.add<"solve_grad", solve_grad>(kAll);
  registry.add<"inverse", inverse>(kAll);
  registry.add<"inverse_grad", inverse_grad>(kAll);
  registry.add<"matrix_power", matrix_power>(kAll);
  registry.add<"matrix_power_grad", matrix_power_grad>(kAll);
  registry.add<"determinant", determinant>(kAll);
  registry.add<"determinant_grad", determinant_grad>(kAll);
  registry.add<"slogdet", slogdet>(kAll);
  registry.add<"slogdet_grad", slogdet_grad>(kAll);
  registry.add<"slogdet_v2", slogdet_v2>(kAll);
  registry.add<"slogdet_v2_grad", slogdet_v2_grad>(kAll, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
