#include "plugin/paddle_private/accumulation.h"

#include "plugin/fusion/ops/custom_op.h"
#include "plugin/kernels/sparse/selected_rows.h"
#include "plugin/paddle_private/redirect.h"
#include "plugin/runtime/current.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle exports these, but ships no header for them.
namespace paddle::imperative {
template <class Variable>
[[gnu::weak]] void SelectedRowsAddToTensor(const Variable& rows, Variable* table);
template <class Variable>
[[gnu::weak]] void SelectedRowsAddTensor(const Variable& rows, const Variable& table, Variable* sum);
template <class Result, class Variable>
[[gnu::weak]] std::shared_ptr<Result> SelectedRowsMerge(const Variable& a, const Variable& b);
}  // namespace paddle::imperative
// NOLINTEND(readability-identifier-naming)

namespace paddle_opencl::plugin {
namespace {

using paddle::Tensor;
namespace imperative = paddle::imperative;

RowSparse rows_in(const Tensor& tensor) { return *static_cast<const SelectedRows*>(tensor.impl().get()); }

// The place of the first that is on one of our devices.
std::optional<phi::Place> our_place(const Tensor& a, const Tensor& b) {
  for (const Tensor* each : {&a, &b}) {
    if (each->has_allocation() && is_ours(each->place())) return each->place();
  }
  return std::nullopt;
}

void add_to_table(const Tensor& rows, Tensor* table) {
  const auto place = our_place(*table, rows);
  if (!place) {
    imperative::SelectedRowsAddToTensor(rows, table);
    return;
  }
  run_custom_op<"add_n">(*place, true, [&](const Context& ctx) {
    DenseTensor& to = dense(*table);
    if (!to.meta().is_contiguous()) {
      DenseTensor compact;
      ctx.assign(&compact, to);
      to = compact;
    }
    add_rows(ctx, rows_in(rows), ctx.output_from(&to, to));
  });
}

void add_table(const Tensor& rows, const Tensor& table, Tensor* sum) {
  const auto place = our_place(table, rows);
  if (!place) {
    imperative::SelectedRowsAddTensor(rows, table, sum);
    return;
  }
  run_custom_op<"add_n">(*place, false, [&](const Context& ctx) {
    const auto result = std::make_shared<DenseTensor>();
    add_rows(ctx, rows_in(rows), ctx.output_from(result.get(), dense(table)));
    sum->set_impl(result);
  });
}

std::shared_ptr<Tensor> merge(const Tensor& a, const Tensor& b) {
  const auto place = our_place(a, b);
  if (!place) return imperative::SelectedRowsMerge<Tensor>(a, b);
  auto sum = std::make_shared<Tensor>();
  run_custom_op<"add_n_sr">(*place, false, [&](const Context& ctx) {
    sum->set_impl(std::make_shared<SelectedRows>(merged(ctx, joined(ctx, {&rows_in(a), &rows_in(b)}))));
  });
  return sum;
}

}  // namespace

void redirect_row_sparse_accumulation() {
  patch("the accumulation of row-sparse gradients",
        {redirect(imperative::SelectedRowsAddToTensor<Tensor>, add_to_table),
         redirect(imperative::SelectedRowsAddTensor<Tensor>, add_table),
         redirect(imperative::SelectedRowsMerge<Tensor, Tensor>, merge)});
}

}  // namespace paddle_opencl::plugin
