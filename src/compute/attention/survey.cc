#include "compute/attention/survey.h"

#include "compute/attention/attention_survey.cl.h"
#include "compute/attention/spans.formula.h"
#include "compute/core/blocks.h"
#include "compute/core/program.h"
#include "compute/core/sub_group.h"
#include "compute/reduce/reduce.h"

namespace paddle_opencl::compute::attention {
namespace {

constexpr int64_t kLeastScores = 1 << 15;
constexpr int kGroup = 64;

}  // namespace

Surveyed survey_mask(const Target& target, const Pass& pass, int64_t queries, int64_t keys) {
  const View mask = pass.mask();
  if (!pass.form.mask || mask.size() << 2 * pass.form.mask_shift < kLeastScores || pass.form.most_keys <= keys) {
    return {.survey = {.strides = {.offset = -1}}};
  }
  // What the mask broadcasts along is surveyed once.
  const bool by_head = mask.strides[1] != 0 && mask.shape[1] > 1;
  const int64_t rows = by_head || (mask.strides[2] != 0 && mask.shape[2] > 1) ? pass.query_rows() : 1;
  const Dims whole{mask.shape[0], pass.form.k.shape[1], ceil_div(pass.query_rows(), queries),
                   ceil_div(pass.form.most_keys, keys)};
  const Dims shape{stored_entries(mask), by_head ? whole[1] : 1, ceil_div(rows, queries), whole[3]};
  Surveyed found{.table = target.temporary(DType::kUInt8, shape)};
  found.survey = {.strides = strides_of(found.table.broadcast_to(whole)), .queries = queries, .keys = keys};

  KernelConfig config = config_for(target.capabilities(), math_type(pass.form.q.dtype));
  config.group = std::min(config.group, kGroup);
  const Program program{.kernel = "attention_survey",
                        .texts = {&source::attention_params, &source::attention_survey},
                        .config = config,
                        .input = mask.dtype,
                        .output = mask.dtype,
                        .sub_groups = usable_sub_groups(target)};
  Arguments arguments;
  arguments.read(mask.range()).write(found.table.range()).add(strides_of(mask)).add(found.survey);
  arguments.add(AttentionStrides{.batch = shape[0], .head = shape[1], .position = shape[2], .last = shape[3]});
  arguments.add(pass.group()).add(rows).add(pass.form.most_keys).add<int64_t>(pass.form.mask_shift);
  target.launch(program,
                {.groups = found.table.size(),
                 .group_size = config.group,
                 .work = found.table.size() * queries * keys * kWorkPerElement},
                arguments);
  return found;
}

Temporary bound_intervals(const Target& target, const Pass& pass, int64_t keys) {
  if (!pass.form.intervals) return {};
  const View& given = *pass.form.intervals;
  const View table = given.split(1, std::min(given.shape[1], pass.form.k.shape[1]));
  const Temporary bounds =
      target.temporary(DType::kInt32, {table.shape[0], table.shape[1], ceil_div(table.shape[3], keys), 8});
  for (const Blocks& blocks : blocks_of(table.shape[3], keys)) {
    const View from = blocks.of_elements(table, 3);
    const auto bound = [&](int i) { return blocks.of_blocks(bounds.at(3, i).unsqueezed(2), 3); };
    reduce(target,
           formulas::interval_bounds{.start1 = from.at(5, 0),
                                     .end1 = from.at(5, 1),
                                     .start2 = from.at(5, 2),
                                     .end2 = from.at(5, 3),
                                     .far = pass.query_rows()},
           only_axis(2) | only_axis(4),
           {bound(0), bound(1), bound(2), bound(3), bound(4), bound(5), bound(6), bound(7)});
  }
  return {bounds.broadcast_to({pass.form.q.shape[0], pass.form.k.shape[1], bounds.shape[2], 8}), bounds.owner};
}

}  // namespace paddle_opencl::compute::attention
