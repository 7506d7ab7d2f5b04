#include "plugin/kernels/sparse/selected_rows.h"

#include "compute/copy/cast.h"
#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "device/device.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

Temporary uploaded(const Context& ctx, const std::vector<int64_t>& numbers) {
  return ctx.upload(DType::kInt64, {std::ssize(numbers)}, numbers);
}

// As [1, rows, the other axes].
compute::Selection rows_of(const Context& ctx, const View& table, const View& numbers) {
  return compute::select_along(ctx, table.around(0), 1, numbers.around(0), compute::Negative::kIsFault);
}

Dims with_rows(In model, int64_t rows) {
  Dims shape = shape_of(model);
  require(!shape.empty(), "a tensor without axes has no rows");
  shape[0] = rows;
  return shape;
}

// Paddle adds gradients up without moving them.
DenseTensor values_of(const Context& ctx, RowSparse x) {
  require(shape_of(x.value()) == with_rows(x.value(), std::ssize(x.rows())), "values of shape {} do not fit {} rows",
          shape_of(x.value()), x.rows().size());
  if (!x.value().has_allocation() || on_device(x.value())) return x.value();
  DenseTensor moved;
  ctx.assign(&moved, x.value());
  return moved;
}

void merge_selected_rows(const Context& ctx, RowSparse x, SelectedRows* out) {
  const SelectedRows result = merged(ctx, x);
  give_rows(result, result.value(), out);
}

void add_n(const Context& ctx, const std::vector<const SelectedRows*>& terms, SelectedRows* out) {
  merge_selected_rows(ctx, joined(ctx, terms), out);
}

void get_values(const Context& ctx, RowSparse x, Out out) { ctx.assign(out, x.value()); }

// The padding's row learns nothing, as with a dense gradient.
void embedding_sparse_grad(const Context& ctx, In ids, In table, In dout, int64_t padding, SelectedRows* dtable) {
  const Temporary numbers = ctx.temporary(DType::kInt64, {ids.numel(), 1});
  compute::cast(ctx, ctx.view(ids).reshaped(numbers.shape), numbers);
  const View values = ctx.output(dtable->mutable_value(), dout.dtype(), with_rows(table, ids.numel()));
  compute::map(ctx, "dy, long id, long padding => where(mask(id == padding), 0, dy)",
               {ctx.view(dout).reshaped(values.shape), numbers, padding}, {values});
  dtable->set_rows(ctx.download<int64_t>(numbers));
  dtable->set_height(table.dims()[0]);
}

}  // namespace

void give_rows(RowSparse x, In values, SelectedRows* out) {
  out->set_rows(x.rows());
  out->set_height(x.height());
  *out->mutable_value() = values;
}

SelectedRows merged(const Context& ctx, RowSparse x) {
  std::vector<int64_t> rows = x.rows();
  std::ranges::sort(rows);
  rows.erase(std::ranges::unique(rows).begin(), rows.end());
  std::vector<int64_t> places = x.rows();
  for (int64_t& each : places) each = std::ranges::lower_bound(rows, each) - rows.begin();
  const DenseTensor values = values_of(ctx, x);
  SelectedRows result(rows, x.height());
  const View sums = ctx.output(result.mutable_value(), x.dtype(), with_rows(values, std::ssize(rows)));
  compute::add_to_zeros(ctx, rows_of(ctx, sums, uploaded(ctx, places)), ctx.view(values).around(0));
  return result;
}

SelectedRows joined(const Context& ctx, const std::vector<const SelectedRows*>& terms) {
  std::vector<int64_t> rows;
  const SelectedRows* model = terms.at(0);
  for (const SelectedRows* term : terms) {
    rows.insert(rows.end(), term->rows().begin(), term->rows().end());
    if (model->rows().empty()) model = term;
  }
  SelectedRows result(rows, model->height());
  const View all = ctx.output(result.mutable_value(), model->dtype(), with_rows(model->value(), std::ssize(rows)));
  int64_t first = 0;
  for (const SelectedRows* term : terms) {
    const int64_t count = std::ssize(term->rows());
    if (count == 0) continue;
    require(term->height() == model->height() && with_rows(term->value(), all.shape[0]) == all.shape,
            "rows of tables {} and {} cannot be added", with_rows(model->value(), model->height()),
            with_rows(term->value(), term->height()));
    const DenseTensor values = values_of(ctx, *term);
    compute::cast(ctx, ctx.view(values), all.sliced(0, first, count));
    first += count;
  }
  return result;
}

void add_rows(const Context& ctx, RowSparse x, const View& table) {
  if (x.rows().empty()) return;
  require(table.shape == with_rows(x.value(), x.height()), "rows of a table {} cannot be added to shape {}",
          with_rows(x.value(), x.height()), table.shape);
  const DenseTensor values = values_of(ctx, x);
  compute::scatter(ctx, rows_of(ctx, table, uploaded(ctx, x.rows())),
                   compute::with_dtype(ctx, ctx.view(values).around(0), table.dtype), {.merge = compute::Merge::kSum});
}

DenseTensor densified(const Context& ctx, RowSparse x) {
  DenseTensor table;
  const View to = ctx.output(&table, x.dtype(), with_rows(x.value(), x.height()));
  compute::zero(ctx, to);
  add_rows(ctx, x, to);
  return table;
}

RowUpdate::RowUpdate(const Context& ctx, RowSparse gradient, In parameter, bool lazy) : ctx_(ctx), lazy_(lazy) {
  require(shape_of(parameter) == with_rows(gradient.value(), gradient.height()),
          "the gradient of a table {} does not fit a parameter of shape {}",
          with_rows(gradient.value(), gradient.height()), shape_of(parameter));
  if (!lazy) {
    gradient_ = densified(ctx, gradient);
    return;
  }
  const SelectedRows distinct = merged(ctx, gradient);
  gradient_ = distinct.value();
  numbers_ = uploaded(ctx, distinct.rows());
}

In RowUpdate::of(In table) {
  if (!lazy_) return table;  // NOLINT(bugprone-return-const-ref-from-parameter): a kernel's inputs outlive this
  DenseTensor& rows = taken_.emplace_back();
  compute::gather(ctx_, rows_of(ctx_, ctx_.view(table), numbers_),
                  ctx_.output(&rows, table.dtype(), shape_of(gradient_)).around(0));
  return rows;
}

paddle::optional<DenseTensor> RowUpdate::of(Maybe table) {
  return table ? paddle::make_optional(of(*table)) : paddle::none;
}

Out RowUpdate::into(Out out, In table) {
  return lazy_ && out != nullptr ? &results_.emplace_back(Result{.out = out, .table = &table}).rows : out;
}

void RowUpdate::finish() const {
  for (const auto& [out, table, rows] : results_) {
    if (!rows.has_allocation()) continue;  // the optimizer's options leave that table alone
    compute::scatter(ctx_, rows_of(ctx_, ctx_.output_from(out, *table), numbers_), ctx_.view(rows).around(0),
                     {.distinct = true});
  }
}

namespace {

const KernelGroup kSelectedRowsKernels([](Registry& registry) {
  registry.add<"embedding_sparse_grad", embedding_sparse_grad>(kFloats);
  registry.add<"merge_selected_rows", merge_selected_rows>(kFloats);
  registry.add<"get_tensor_from_selected_rows", get_values>(kFloats);
  registry.add<"add_n_sr", add_n>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
