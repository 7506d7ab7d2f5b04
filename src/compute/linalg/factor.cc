#include "compute/linalg/factor.h"

#include <bit>

#include "compute/linalg/diagonals.formula.h"
#include "compute/linalg/kernels.h"
#include "compute/linalg/panels.cl.h"
#include "compute/linalg/swaps.cl.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

// Cholesky and LU halve their columns down to panels, so that nearly all their work is large products.

namespace paddle_opencl::compute {
namespace {

enum class Method : uint8_t { kCholesky, kLu, kQr };

constexpr int kSmallGroup = 32;

// One work-group factorises a panel, and passes over it for each column. So a GPU's few tall ones are narrower, and
// leave more of the work to products.
int64_t panel_width(const Matrices& a) {
  constexpr int64_t kMostBytes = 256 << 10, kNarrowest = 2;
  const Capabilities& device = a.target().capabilities();
  if (device.cpu_style() || a.empty() || a.batch() >= device.compute_units) return PANEL;
  const int64_t fitting = std::clamp<int64_t>(kMostBytes / (a.height() * size_of(a.dtype)), kNarrowest, PANEL);
  return static_cast<int64_t>(std::bit_floor<uint64_t>(fitting));
}

// `more` adds the arguments after the panel and its size.
template <class More>
void factor_panel(Method method, const Matrices& panel, const More& more) {
  constexpr std::array kNames{"cholesky_panel", "lu_panel", "qr_panel"};
  Program program = matrix_program(panel, kNames.at(static_cast<size_t>(method)), source::panels);
  program.macros.push_back({"METHOD", static_cast<int>(method)});
  // By the whole matrix's height, so that its last panels need no other program.
  if (panel.strides[2] <= 2 * kSmallGroup) program.config.group = std::min(program.config.group, kSmallGroup);
  Arguments arguments;
  arguments.write(panel.range()).add(placement(panel)).add(panel.height()).add(panel.width());
  more(arguments);
  panel.target().launch(program,
                        {.groups = panel.batch(),
                         .group_size = program.config.group,
                         .work = panel.size() * panel.width() * kWorkPerElement,
                         .bytes = 2 * panel.size() * size_of(panel.dtype)},
                        arguments);
}

Temporary no_failures(const Matrices& a) {
  Temporary info = a.target().temporary(DType::kInt32, {a.batch()});
  zero(a.target(), info);
  return info;
}

// `a` starts on the diagonal, at row and column `first`.
void cholesky_columns(const Matrices& a, int64_t first, const View& info) {
  if (a.width() <= panel_width(a)) {
    return factor_panel(Method::kCholesky, a, [&](Arguments& arguments) {
      arguments.add(first).write(info.range()).add(info.element_offset());
    });
  }
  const int64_t half = split_point(a.width(), panel_width(a));
  cholesky_columns(a.columns(0, half), first, info);
  const Matrices below = a.rows_from(half).columns(0, half), rest = a.rows_from(half).columns_from(half);
  rest.subtract_product(below, below.rows(0, rest.width()).adjoint());
  cholesky_columns(rest, first + half, info);
}

void swap_rows(const Target& target, const View& a, const View& pivots, int64_t first, int64_t end, int64_t skipped) {
  const DType math = math_type(a.dtype);
  Arguments arguments;
  arguments.write(a.range()).add(placement(a)).add(a.shape[2]);
  arguments.read(pivots.range()).add(placement(pivots)).add(first).add(end).add(skipped);
  const int64_t columns = a.shape[0] * (a.shape[2] - skipped);
  run_tasks(target,
            {.kernel = "swap_rows",
             .texts = {&source::matrix_params, &source::swaps},
             .config = config_for(target.capabilities(), math),
             .input = math,
             .output = math,
             .macros = {{"COMPLEX", is_complex(a.dtype)}}},
            arguments, columns, columns * (end - first) * 8, columns * (end - first) * 4 * size_of(a.dtype));
}

// Brings the columns after the first `done` of a up to date with those, which are factorised.
void eliminate(const Matrices& a, int64_t done) {
  const Matrices top = a.rows(0, done).columns_from(done);
  Triangular{a.rows(0, done).columns(0, done), Triangle::kLower, true}.solve_in_place(top);
  a.rows_from(done).columns_from(done).subtract_product(a.rows_from(done).columns(0, done), top);
}

void lu_columns(const Lu& whole, int64_t first, int64_t count, bool pivoting) {
  const Matrices a = whole.packed.rows_from(first).columns(first, count);
  if (count <= panel_width(a)) {
    factor_panel(Method::kLu, a, [&](Arguments& arguments) {
      arguments.add(first).write(whole.info.range()).add(whole.info.element_offset());
      arguments.write(whole.pivots.range()).add(placement(whole.pivots)).add(static_cast<int>(pivoting));
    });
    return swap_rows(a.target(), whole.packed, whole.pivots, first, first + count, count);
  }
  const int64_t half = split_point(count, panel_width(a));
  lu_columns(whole, first, half, pivoting);
  eliminate(a, half);
  lu_columns(whole, first + half, count - half, pivoting);
}

}  // namespace

std::optional<Failure> first_failure(const Target& target, const View& info) {
  if (info.empty()) return std::nullopt;
  // Zero means none, so that `make vendors`, which executes nothing, goes on.
  const Temporary first =
      reduced(target, "pivot, matrix => first = MAX(where(pivot == 0, 0, LONG_MAX - (matrix << 32 | pivot))); first",
              {info, Operand::index_along(info.shape, 0)}, only_axis(0), DType::kInt64, DType::kInt64);
  const int64_t word = INT64_MAX - target.read(first);
  if (word == INT64_MAX) return std::nullopt;
  return Failure{.matrix = word >> 32, .pivot = word & UINT32_MAX};
}

Cholesky cholesky(const Matrices& a) {
  const Matrices work = a.by_columns();
  Temporary info = no_failures(a);
  if (!a.empty()) cholesky_columns(work, 0, info);
  return {.packed = work, .info = std::move(info)};
}

Lu lu(const Matrices& a, bool pivoting) {
  const int64_t steps = std::min(a.height(), a.width());
  Lu result{.packed = a.by_columns(),
            .pivots = a.target().temporary(DType::kInt32, {a.batch(), steps}),
            .info = no_failures(a)};
  if (a.empty()) return result;
  lu_columns(result, 0, steps, pivoting);
  eliminate(result.packed, steps);
  return result;
}

Temporary Lu::order() const {
  const Target& target = packed.target();
  Temporary rows = target.temporary(DType::kInt64, {packed.batch(), packed.height()});
  map(target, "i => i", {Operand::index_along(rows.shape, 1)}, {rows});
  if (!pivots.empty()) swap_rows(target, rows.unsqueezed(2), pivots, 0, pivots.shape[1], 0);
  return rows;
}

Triangular Lu::lower() const {
  const int64_t steps = std::min(packed.height(), packed.width());
  return {packed.rows(0, steps).columns(0, steps), Triangle::kLower, true};
}

Triangular Lu::upper() const { return {lower().elements, Triangle::kUpper}; }

Matrices Lu::solve(const Matrices& b) const {
  Matrices x = lower().solve(b.picked_rows(order()));
  upper().solve_in_place(x);
  return x;
}

Matrices Lu::solve_transposed(const Matrices& b) const {
  const Matrices x = upper().transposed().solve(b);
  lower().transposed().solve_in_place(x);
  return x.placed_rows(order());
}

// No part of the product overflows unless the result does.
Lu::Determinant Lu::determinant() const {
  const Target& target = packed.target();
  const Dims shape{packed.batch(), 1, 1};
  Determinant result{.value = target.temporary(packed.dtype, shape),
                     .sign = target.temporary(packed.dtype, shape),
                     .logarithm = target.temporary(math_type(packed.dtype), shape)};
  const View factors = packed.diagonal_row();
  const Operand step = Operand::position(factors.shape, {0, 0, 1}, 1);
  if (!is_complex(packed.dtype)) {
    reduce(target, formulas::determinant{.x = factors, .pivot = pivots.unsqueezed(1), .step = step}, only_axis(2),
           {.value = result.value, .sign = result.sign, .logarithm = result.logarithm});
    return result;
  }
  reduce(target,
         formulas::complex_determinant{
             .x = factors.real(), .y = factors.imaginary(), .pivot = pivots.unsqueezed(1), .step = step},
         only_axis(2),
         {.re = result.value.real(),
          .im = result.value.imaginary(),
          .sign_re = result.sign.real(),
          .sign_im = result.sign.imaginary(),
          .logarithm = result.logarithm});
  return result;
}

// Without a zero pivot it is the determinant times the inverse. With a first one in column f and a last one in row l,
// the adjugate of U is the product of its two null vectors and of the cofactor at (l, f). Those vectors are column f
// and row l of the inverse that U has with ones for its zero pivots, and the cofactor is its determinant with a one at
// (l, f).
Matrices adjugate(const Matrices& a) {
  if (a.empty()) return a;
  const Target& target = a.target();
  const int64_t size = a.height();
  const Lu factors = lu(a);
  const Matrices bordered = factors.packed.upper(), unit = a.zeros(size, 1);
  const View pivots = factors.packed.diagonal_row();
  const Temporary ends = target.temporary(DType::kInt64, {2, a.batch(), 1, 1});
  const Temporary singular = target.temporary(DType::kBool, {a.batch(), 1, 1});
  const View first = ends.at(0, 0), last = ends.at(0, 1);
  reduce(target,
         formulas::zero_pivots{.re = pivots.real(),
                               .im = is_complex(a.dtype) ? Operand(pivots.imaginary()) : Operand(0.0),
                               .i = Operand::index_along(pivots.shape, 2),
                               .n = size},
         only_axis(2), {.re = pivots.real(), .first = first, .last = last, .singular = singular});
  const auto put_one = [&](const Matrices& to, const Operand& row, const Operand& column) {
    map(target, "x, long i, long j, long row, long column => x + number(mask((i == row) & (j == column)))",
        {to.real(), Operand::index_along(to.shape, 1), Operand::index_along(to.shape, 2), row, column}, {to.real()});
  };
  put_one(bordered, last, first);
  put_one(unit, first, 0);

  const Matrices inverse = factors.inverse();
  choose(target, singular, factors.upper().solve(unit) * inverse.picked_rows(last.at(2, 0)), inverse, inverse);
  const Lu permutation{.packed = a.identity(size, size), .pivots = factors.pivots};
  return inverse.times(Matrices(target, lu(bordered).determinant().value).times(permutation.determinant().value));
}

Qr::Qr(const Matrices& a) : work_(a.by_columns()), width_(panel_width(a)) {
  const int64_t steps = a.empty() ? 0 : std::min(a.height(), a.width());
  const Matrices vectors = a.zeros(steps, a.height()).transposed(), factors = a.zeros(steps, std::min(steps, width_));
  for (int64_t first = 0; first < steps; first += width_) {
    const int64_t count = std::min(width_, steps - first);
    const Reflector& each = panels_.emplace_back(Reflector{.v = vectors.rows_from(first).columns(first, count),
                                                           .t = factors.rows(first, count).columns(0, count)});
    factor_panel(Method::kQr, work_.rows_from(first).columns(first, count), [&](Arguments& arguments) {
      arguments.write(each.v.range()).add(placement(each.v)).write(each.t.range()).add(placement(each.t));
    });
    const Matrices rest = work_.rows_from(first).columns_from(first + count);
    if (!rest.empty()) rest.subtract_product(each.v, each.t.adjoint() * (each.v.adjoint() * rest));
  }
}

Matrices Qr::q(int64_t columns) const {
  Matrices q = work_.identity(work_.height(), columns);
  for (int64_t i = std::ssize(panels_) - 1; i >= 0; --i) {
    const auto& [v, t] = panels_[i];
    const Matrices rest = q.rows_from(i * width_).columns_from(i * width_);
    rest.subtract_product(v, t * (v.adjoint() * rest));
  }
  return q;
}

}  // namespace paddle_opencl::compute
