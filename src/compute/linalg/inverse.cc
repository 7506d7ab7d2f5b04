#include "compute/linalg/inverse.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute {

bool invert(const Target& target, const View& x, const View& y) {
  if (x.empty()) return true;
  const int64_t batch = x.shape[0];
  const int64_t n = x.shape[1];
  const Operand row_number = Operand::index_along({1, n, 1}, 1);
  // x beside the identity. Rows are never swapped: `pivots` remembers which one served each column.
  const Temporary work = target.temporary(math_type(x.dtype), {batch, n, 2 * n});
  const Temporary used = target.temporary(DType::kBool, {batch, n, 1});
  const Temporary pivots = target.temporary(DType::kInt64, {batch, n, 1});
  const Temporary sizes = target.temporary(work.dtype, {batch, n, 1});
  const Temporary pivot_rows = target.temporary(work.dtype, {batch, 1, 2 * n});
  cast(target, x, work.sliced(2, 0, n));
  map(target, "i, j => number(i == j)", {row_number, Operand::index_along({n}, 0)}, {work.sliced(2, n, n)});
  map(target, "no => no", {0}, {used});

  for (int64_t column = 0; column < n; ++column) {
    const View leading = work.sliced(2, column, 1);
    const View pivot = pivots.sliced(1, column, 1);
    reduce(target,
           "x, used, long i => top = MAX(where(used == 0, fabs(x), -1));"
           "long first = MIN(CONVERT(long, (used == 0) & ((fabs(x) == top) | isnan(x))) ? i : LONG_MAX);"
           "(used != 0) | mask(i == first), first, top",
           {leading, used, row_number}, only_axis(1),
           {.per_element = {used}, .per_row = {pivot, sizes.sliced(1, column, 1)}});
    gather(target, select_along(target, work, 1, pivot), pivot_rows);
    const auto rest = [&](const View& view) { return view.sliced(2, column + 1, 2 * n - column - 1); };
    map(target,
        "x, row, pivot, factor, long i, long first => where(mask(i == first), row / pivot, x - factor * (row / pivot))",
        {rest(work), rest(pivot_rows), pivot_rows.sliced(2, column, 1), cloned(target, leading), row_number, pivot},
        {rest(work)});
  }

  const Temporary inverse = target.temporary(work.dtype, x.shape);
  gather(target, select_along(target, work.sliced(2, n, n), 1, pivots), inverse);
  cast(target, inverse, y);
  const Temporary singular = target.temporary(DType::kInt64, {1});
  reduce(target, "size => zero = MAX(number(size == 0)); zero", {sizes.flat()}, only_axis(0), {.per_row = {singular}});
  return target.read(singular) == 0;
}

}  // namespace paddle_opencl::compute
