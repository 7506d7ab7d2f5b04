// Tables of the rows of queries that each key is hidden from. A bound counts rows, of which a position has one for each
// head of a group.

#include "compute/attention/attention.h"
#include "compute/attention/attention_params.cl.h"
#include "compute/attention/spans.formula.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

int64_t group_of(const Attention& form) { return form.q.shape[1] / std::max<int64_t>(form.k.shape[1], 1); }

// Both formulas give the same four numbers.
template <class Results>
Results columns_of(const View& table) {
  return {table.at(3, 0), table.at(3, 1), table.at(3, 2), table.at(3, 3)};
}

}  // namespace

Temporary make_intervals(const Target& target, const Attention& form, const Intervals& hidden) {
  const Operands inputs{hidden.first_start, hidden.first_end, hidden.second_start, hidden.second_end};
  Dims shape{1, 1, form.most_keys};
  for (const Operand& each : inputs) shape = broadcast_shapes(shape, each.view.shape);
  require((shape[0] == 1 || shape[0] == form.q.shape[0]) && shape[2] == form.most_keys &&
              (shape[1] == 1 || shape[1] == form.k.shape[1] || shape[1] == form.q.shape[1]),
          "row indices for {} do not fit keys {}, as [batch, heads, length]", shape, form.k.shape);
  Temporary table = target.temporary(DType::kInt32, {shape[0], shape[1], shape[2], 4});
  map(target,
      formulas::checked_intervals{.first_start = hidden.first_start,
                                  .first_end = hidden.first_end,
                                  .second_start = hidden.second_start,
                                  .second_end = hidden.second_end,
                                  .limit = form.most_queries + 1,
                                  .queries = form.most_queries,
                                  .group = group_of(form)},
      columns_of<formulas::checked_intervals::Results>(table), DType::kInt64);
  return table;
}

Temporary make_window(const Target& target, const Attention& form, int64_t before, int64_t after) {
  Temporary table = target.temporary(DType::kInt32, {form.spans ? form.q.shape[0] : 1, 1, form.most_keys, 4});
  const Operand shift = form.spans ? Operand(form.spans->at(1, SPAN_SHIFT).unsqueezed(1).unsqueezed(2))
                                   : Operand(form.most_keys - form.most_queries);
  map(target,
      formulas::window_intervals{.key = Operand::index_along({form.most_keys}, 0),
                                 .causal_shift = shift,
                                 .before = before,
                                 .after = after,
                                 .queries = form.most_queries,
                                 .group = group_of(form)},
      columns_of<formulas::window_intervals::Results>(table), DType::kInt64);
  return table;
}

}  // namespace paddle_opencl::compute
