#include "compute/linalg/triangular.h"

#include "compute/linalg/kernels.h"
#include "compute/linalg/substitute.cl.h"

namespace paddle_opencl::compute {
namespace {

// An upper triangle is a lower one from its other end.
void substitute(const Triangular& triangular, const Matrices& b) {
  const bool upper = triangular.side == Triangle::kUpper;
  const View triangle = upper ? triangular.elements.flipped(1).flipped(2) : View(triangular.elements);
  const View sides = upper ? b.flipped(1) : View(b);
  Program program = matrix_program(b, "substitute", source::substitute);
  program.config.group = std::min(program.config.group, size_of(b.dtype) > 4 ? 32 : 64);  // for its local memory
  Arguments arguments;
  arguments.read(triangle.range()).add(placement(triangle)).add(b.height());
  arguments.write(sides.range()).add(placement(sides)).add(b.width()).add(static_cast<int>(triangular.unit));
  run_tasks(b.target(), program, arguments,
            b.batch() * ceil_div(b.width(), program.config.cpu_style() ? program.config.width : 1),
            b.size() * b.height(), (2 * b.size() + triangle.size()) * size_of(b.dtype));
}

}  // namespace

void Triangular::solve_in_place(const Matrices& b) const {
  if (b.empty()) return;
  if (b.height() <= PANEL) return substitute(*this, b);
  const int64_t half = split_point(b.height());
  // Each as its first row and their number.
  std::pair<int64_t, int64_t> early{0, half}, late{half, b.height() - half};
  if (side == Triangle::kUpper) std::swap(early, late);
  const auto block = [&](auto rows, auto columns) {
    return elements.rows(rows.first, rows.second).columns(columns.first, columns.second);
  };
  const Matrices known = b.rows(early.first, early.second), rest = b.rows(late.first, late.second);
  Triangular{block(early, early), side, unit}.solve_in_place(known);
  rest.subtract_product(block(late, early), known);
  Triangular{block(late, late), side, unit}.solve_in_place(rest);
}

Matrices Triangular::solve(const Matrices& b) const {
  Matrices x = b.by_rows();
  solve_in_place(x);
  return x;
}

}  // namespace paddle_opencl::compute
