// Attention at the entries of a matrix in compressed rows, one for each head.

#include <cmath>

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/sort/search.h"
#include "compute/sparse/entries.formula.h"
#include "compute/sparse/product.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Negative;

// All heads' matrices as one, along whose diagonal they lie.
class Pattern {
 public:
  Pattern(const Context& ctx, In q, In k, In offsets, In columns) : ctx_(ctx) {
    const Dims queries = shape_of(q);
    const View starts = ctx.view(offsets);
    const View named = ctx.view(columns);
    require(queries.size() == 4 && shape_of(k).size() == 4 &&
                starts.shape == Dims{queries[0], queries[1], queries[2] + 1} && named.rank() == 3 &&
                named.shape[0] == queries[0] && named.shape[1] == queries[1],
            "offsets {} and columns {} do not fit query {}", starts.shape, named.shape, queries);
    const int64_t keys = k.dims()[2];
    rows_ = queries[0] * queries[1] * queries[2];
    table_ = ctx.temporary(DType::kInt64, {4, named.shape[0], named.shape[1], named.shape[2]});
    const Temporary numbers = compute::mapped(ctx, "i => i", {Operand::index_along(named.shape, 2)}, starts.dtype);
    compute::map(ctx, "start, size, faults => check_index(faults, start, size, -1)",
                 {starts, named.shape[2] + 1, Operand::faults()}, {ctx.temporary(DType::kBool, starts.shape)},
                 DType::kInt64);
    compute::search_sorted(ctx, starts, numbers, true, table_.at(0, 0));
    compute::map(ctx,
                 formulas::attention_entry{.rows_begun = table_.at(0, 0),
                                           .key = named,
                                           .head = Operand::position(named.shape, {queries[1], 1, 0}),
                                           .queries = queries[2],
                                           .keys = keys},
                 {.row = table_.at(0, 0), .column = table_.at(0, 1), .query = table_.at(0, 2), .key = table_.at(0, 3)});
  }

  compute::Entries with(const View& values) const {
    return {.rows = table_.at(0, 0), .columns = table_.at(0, 1), .values = values};
  }

  // For each entry, the join of the values of its row.
  Temporary over_rows(const View& values, compute::Merge merge) const {
    const Temporary joined = ctx_.temporary(values.dtype, {rows_});
    const compute::Selection rows =
        compute::select_block(ctx_, joined, 0, std::array{table_.at(0, 0)}, Negative::kSelectsNothing);
    compute::scatter(ctx_, rows, values, {.merge = merge, .with_old = false});
    return compute::gathered(ctx_, rows);
  }

  // Hides the scores at which a mask [queries, keys], or one [batch, keys], is 0.
  void hide(const View& mask, bool by_query, const View& scores) const {
    const compute::Selection picked =
        by_query ? compute::select_block(ctx_, mask, 0, std::array{table_.at(0, 2), table_.at(0, 3)},
                                         Negative::kSelectsNothing)
                 : compute::select_along(ctx_, mask.unsqueezed(1), 2, table_.at(0, 3), Negative::kSelectsNothing);
    compute::map(ctx_, "score, long key, shown => where(shown != 0, score, -INFINITY)",
                 {scores, picked.keys, Operand::indexed(picked.base, picked.largest_key)}, {scores});
  }

 private:
  const Context& ctx_;
  int64_t rows_;
  Temporary table_;  // each entry's row and column in the whole, and within its head; -1 for none
};

View matrix_of(const View& x) { return x.reshaped({x.shape[0] * x.shape[1] * x.shape[2], x.shape[3]}); }

double scale_for(In q) { return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(q.dims()[3], 1))); }

void sparse_attention(const Context& ctx, In q, In k, In v, In offsets, In columns, Maybe key_mask, Maybe mask, Out out,
                      Out products, Out weights) {
  require(shape_of(k) == shape_of(q) && shape_of(v) == shape_of(q), "query {}, key {} and value {} need one shape",
          shape_of(q), shape_of(k), shape_of(v));
  const Pattern pattern(ctx, q, k, offsets, columns);
  const View dots = ctx.output(products, q.dtype(), shape_of(columns));
  const View shares = ctx.output(weights, q.dtype(), dots.shape);
  compute::multiply_sampled(ctx, matrix_of(ctx.view(q)), matrix_of(ctx.view(k)), pattern.with(dots));
  compute::map(ctx, "x, y => x * y", {dots, scale_for(q)}, {shares});
  if (key_mask) pattern.hide(ctx.view(*key_mask).reshaped({q.dims()[0], k.dims()[2]}), false, shares);
  if (mask) pattern.hide(ctx.view(*mask).reshaped({q.dims()[2], k.dims()[2]}), true, shares);
  compute::map(ctx, "x, top => where(x == -INFINITY, 0, exp(x - top))",
               {shares, pattern.over_rows(shares, compute::Merge::kMax)}, {shares});
  compute::map(ctx, "x, total => where(total == 0, 0, x / total)",
               {shares, pattern.over_rows(shares, compute::Merge::kSum)}, {shares});
  compute::multiply_sparse(ctx, pattern.with(shares), matrix_of(ctx.view(v)), matrix_of(*ctx.output_like(out, q)));
}

void sparse_attention_grad(const Context& ctx, In q, In k, In v, In offsets, In columns, In /*products*/, In weights,
                           In dout, Out dq, Out dk, Out dv) {
  const Pattern pattern(ctx, q, k, offsets, columns);
  const View shares = ctx.view(weights);
  const auto multiply = [&](const compute::Entries& matrix, In x, Out to) {
    if (to != nullptr)
      compute::multiply_sparse(ctx, matrix, matrix_of(ctx.view(x)), matrix_of(*ctx.output_like(to, q)));
  };
  multiply(pattern.with(shares).transposed(), dout, dv);
  const Temporary slopes = ctx.temporary(shares.dtype, shares.shape);
  compute::multiply_sampled(ctx, matrix_of(ctx.view(dout)), matrix_of(ctx.view(v)), pattern.with(slopes));
  compute::map(ctx, "x, y => x * y", {slopes, shares}, {slopes});
  compute::map(ctx, "x, weight, total, scale => (x - weight * total) * scale",
               {slopes, shares, pattern.over_rows(slopes, compute::Merge::kSum), scale_for(q)}, {slopes});
  multiply(pattern.with(slopes), k, dq);
  multiply(pattern.with(slopes).transposed(), q, dk);
}

const KernelGroup kSparseAttentionKernels([](Registry& registry) {
  registry.add<"sparse_attention", sparse_attention>(kTypes<DataType::FLOAT32, DataType::FLOAT64>,
                                                     {.mixed_dtypes = true});
  registry.add<"sparse_attention_grad", sparse_attention_grad>(kTypes<DataType::FLOAT32, DataType::FLOAT64>,
                                                               {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
