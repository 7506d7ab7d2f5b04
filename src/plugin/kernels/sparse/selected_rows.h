#pragma once

#include <deque>

#include "compute/index/selection.h"
#include "paddle/phi/core/selected_rows.h"
#include "plugin/core/context.h"

namespace paddle_opencl::plugin {

// Some rows of a table, as the gradient of Embedding(sparse=True). Their numbers are on the host, and may repeat.
using phi::SelectedRows;
using RowSparse = const SelectedRows&;

// Each row once, in ascending order.
SelectedRows merged(const Context& ctx, RowSparse x);
// The rows of all terms, one after another.
SelectedRows joined(const Context& ctx, const std::vector<const SelectedRows*>& terms);
// The whole table.
DenseTensor densified(const Context& ctx, RowSparse x);
// Adds x to a table.
void add_rows(const Context& ctx, RowSparse x, const View& table);
// `out` may be x.
void give_rows(RowSparse x, In values, SelectedRows* out);

// The kernel that applies a dense one to the values. With `Merges`, repeated rows are summed first.
template <bool Merges, auto Dense, class... Rest>
void on_values(const Context& ctx, RowSparse x, Rest... rest, SelectedRows* out) {
  const SelectedRows from = Merges ? merged(ctx, x) : x;
  DenseTensor values;
  Dense(ctx, from.value(), rest..., &values);
  give_rows(from, values, out);
}

// Lets a dense optimizer take a row-sparse gradient. A lazy one sees only the gradient's rows of each table; another
// sees whole tables, and zeros in the rest of the gradient.
class RowUpdate {
 public:
  RowUpdate(const Context& ctx, RowSparse gradient, In parameter, bool lazy);

  In gradient() const { return gradient_; }
  In of(In table);
  paddle::optional<DenseTensor> of(Maybe table);
  // Where the optimizer puts the new `table`, which `out` gets in finish().
  Out into(Out out, In table);
  Out into(Out out, Maybe table) { return table ? into(out, *table) : nullptr; }
  void finish() const;

 private:
  struct Result {
    Out out;
    const DenseTensor* table;
    DenseTensor rows;
  };

  const Context& ctx_;
  bool lazy_;
  DenseTensor gradient_;
  Temporary numbers_;
  std::deque<DenseTensor> taken_;
  std::deque<Result> results_;
};

}  // namespace paddle_opencl::plugin
