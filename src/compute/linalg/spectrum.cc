#include "compute/linalg/spectrum.h"

#include "compute/linalg/factor.h"
#include "compute/linalg/jacobi.cl.h"
#include "compute/linalg/kernels.h"
#include "compute/linalg/tridiagonal.cl.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kMostSweeps = 60;
constexpr int64_t kUsualSweeps = 10;
constexpr int64_t kFewRows = 16;
constexpr int kGpuBlock = 16;
// Up to here a work-group takes a whole matrix, and the host does not wait.
constexpr int64_t kCpuWhole = 128;
constexpr int64_t kGpuWhole = 64;

// The matrices over powers of two that bring their largest elements near 1.
struct Normalized {
  Matrices matrices;
  Temporary exponents;
};

Normalized normalized(const Matrices& a) {
  const View parts = a.parts();
  Normalized result{a.blank(a.height(), a.width()), a.target().temporary(parts.dtype, {a.batch(), 1, 1})};
  const AxisSet axes = axes_from(1, parts.rank());
  reduce(a.target(), "x => top = MAX(fabs(x)); e = exponent_of(top); where(isfinite(top), scaled(x, -e), NAN), e",
         {parts}, axes,
         {.per_element = {result.matrices.parts()},
          .per_row = {result.exponents.reshaped(reduced_shape(parts.shape, axes))}});
  return result;
}

// J a and J, for the rotations J that jacobi.cl finds.
struct Rotated {
  Matrices rows, rotations;
};

// The rotations go on from `start`, if there is one.
Rotated rotated(const Matrices& a, bool hermitian, bool keeps_rotations,
                const std::optional<Matrices>& start = std::nullopt) {
  const Target& target = a.target();
  const bool on_cpu = target.capabilities().cpu_style();
  const int64_t size = a.height();
  Program program = matrix_program(a, "jacobi", source::jacobi);
  KernelConfig& config = program.config;
  if (size <= 2 * kGpuBlock) config.group = std::min(config.group, 4 * kGpuBlock);
  const int64_t block = on_cpu ? config.width : std::min(kGpuBlock, config.group);
  program.macros.push_back({"BLOCK", block});
  program.macros.push_back({"HERMITIAN", hermitian});

  const int64_t per_vector = config.width / (is_complex(a.dtype) ? 2 : 1), padded = round_up(size, per_vector);
  const Matrices work = a.zeros(size, keeps_rotations ? 2 * padded : padded);
  Rotated result{work.columns(0, size), keeps_rotations ? work.columns(padded, size) : work.columns(0, 0)};
  if (a.empty()) return result;
  copy(target, start ? *start * a : a, result.rows);
  if (keeps_rotations) copy(target, start ? *start : a.identity(size, size), result.rotations);

  const bool whole = size <= (on_cpu ? kCpuWhole : kGpuWhole);
  const int64_t blocks = ceil_div(size, block);
  const Temporary unsettled = target.temporary(DType::kInt32, {a.batch() * (whole ? 1 : blocks)});
  const auto launch = [&](int64_t sweeps, int64_t step) {
    Arguments arguments;
    arguments.write(work.range()).add(work.element_offset() / per_vector).add(size);
    arguments.add(padded / per_vector).add(work.width() / per_vector).add(sweeps).add(step);
    arguments.write(unsettled.range()).add(unsettled.element_offset());
    const int64_t rounds = whole ? kUsualSweeps * size : block;
    target.launch(
        program,
        {.groups = unsettled.size(), .group_size = config.group, .work = work.size() * rounds * kWorkPerElement},
        arguments);
  };
  if (whole) {
    launch(kMostSweeps, 0);
    return result;
  }
  for (int64_t sweep = 0; sweep < kMostSweeps; ++sweep) {
    zero(target, unsettled);
    for (int64_t step = 0; step < blocks; ++step) launch(0, step);
    if (!first_failure(target, unsettled)) break;
  }
  return result;
}

// One real number for each row, from the rows of two batches.
Matrices by_row(Formula formula, const Matrices& a, const Matrices& b) {
  const View parts = a.parts();
  const AxisSet axes = axes_from(2, parts.rank());
  const Matrices result(a.target(), a.target().temporary(parts.dtype, {a.batch(), a.height(), 1}));
  reduce(a.target(), formula, {parts, b.parts()}, axes,
         {.per_row = {result.reshaped(reduced_shape(parts.shape, axes))}});
  return result;
}

Matrices lengths(const Matrices& a) { return by_row("x, y => total = SUM(x * y); square_root(total)", a, a); }

// A column of eigenvalues in no order, and J with J a J* = diag(values).
struct Diagonalized {
  Matrices values, rotations;
};

// Jacobi's rotations suit a GPU, as many run at once. A CPU does a fifth of the work with a tridiagonal matrix.
Diagonalized diagonalized(const Matrices& a) {
  const Target& target = a.target();
  if (!target.capabilities().cpu_style()) {
    const auto [rows, rotations] = rotated(a, true, true);
    return {by_row("w, v => top = SUM(w * v), bottom = SUM(v * v); divided(top, bottom)", rows, rotations), rotations};
  }
  const Program program = matrix_program(a, "tridiagonal", source::tridiagonal);
  const int64_t size = a.height();
  const Matrices work = a.zeros(2 * size + 2, round_up(size, program.config.width)).columns(0, size),
                 rotations = work.rows(size, size);
  const Matrices bands(target, target.temporary(program.config.math, {a.batch(), 2, size}));
  copy(target, a, work.rows(0, size));
  rotations.set_diagonal_to_one();
  Arguments arguments;
  arguments.write(work.range((work.strides[1] - size) * size_of(a.dtype))).add(placement(work));
  arguments.write(bands.range()).add(bands.element_offset()).add(size);
  run_tasks(target, program, arguments, a.empty() ? 0 : a.batch(), a.size() * size * 8);
  return {bands.rows(0, 1).transposed(), rotations};
}

// On a CPU the eigenvectors of a a* leave the rotations only what squaring has lost.
bool starts_from_eigenvectors(const Matrices& a) {
  return a.target().capabilities().cpu_style() && a.width() > kFewRows;
}

Rotated orthogonalized(const Matrices& a, bool keeps_rotations) {
  if (!starts_from_eigenvectors(a)) return rotated(a, false, keeps_rotations);
  const Matrices start = diagonalized(a * a.adjoint()).rotations;
  return rotated(a, false, keeps_rotations, start.over(lengths(start)));
}

Temporary order_of(const Matrices& column, bool descending) {
  return argsort(column.target(), column.at(2, 0), 1, descending);
}

Matrices unscaled(const Matrices& column, const View& order, const View& exponents) {
  return column.picked_rows(order).each_part("x, e => scaled(x, e)", {exponents}).transposed();
}

}  // namespace

Eigensystem hermitian_eigensystem(const Matrices& a) {
  const auto [scaled, exponents] = normalized(a.mirrored());
  const auto [values, rotations] = diagonalized(scaled);
  const Temporary order = order_of(values, false);
  return {.values = unscaled(values, order, exponents),
          .vectors = rotations.over(lengths(rotations)).picked_rows(order).adjoint()};
}

// The rows of R are nearer to orthogonal than a's, as Drmač and Veselić found, and with J R = diag(values) V*, U is Q
// J*. A second QR then gives V, also where values are zero.
Svd svd(const Matrices& a, bool full) {
  if (a.height() < a.width()) {
    const Svd other = svd(a.adjoint(), full);
    return {.u = other.v, .values = other.values, .v = other.u};
  }
  const int64_t size = a.width();
  const auto [scaled, exponents] = normalized(a);
  const auto first = a.height() == size && starts_from_eigenvectors(a) ? std::nullopt : std::optional<Qr>(scaled);
  const auto [rows, rotations] = orthogonalized(first ? first->r(size) : scaled, true);
  const Matrices stretch = lengths(rotations), values = lengths(rows).over(stretch);
  const Temporary order = order_of(values, true);
  const Matrices turn = rotations.over(stretch).picked_rows(order).adjoint();
  const Matrices u = first ? first->q(full ? a.height() : size) : turn;
  if (first) copy(a.target(), u.columns(0, size) * turn, u.columns(0, size));
  const Qr second(rows.picked_rows(order).adjoint());
  const Matrices r = second.r(size);
  return {.u = u,
          .values = unscaled(values, order, exponents),
          .v = second.q(size).each_part("x, r => where(r < 0, -x, x)", {r.diagonal_row().real()})};
}

Matrices singular_values(const Matrices& a) {
  if (a.height() < a.width()) return singular_values(a.transposed());
  const auto [scaled, exponents] = normalized(a);
  const Matrices values = lengths(orthogonalized(Qr(scaled).r(a.width()), false).rows);
  return unscaled(values, order_of(values, true), exponents);
}

}  // namespace paddle_opencl::compute
