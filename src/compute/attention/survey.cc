#include "compute/attention/survey.h"

#include "compute/attention/attention_survey.cl.h"
#include "compute/core/program.h"
#include "compute/core/sub_group.h"

namespace paddle_opencl::compute::attention {
namespace {

constexpr int64_t kLeastScores = 1 << 15;
constexpr int kGroup = 64;

}  // namespace

Surveyed survey_mask(const Target& target, const Pass& pass, int64_t queries, int64_t keys) {
  const View mask = pass.mask();
  if (!pass.form.mask || mask.size() < kLeastScores || pass.form.most_keys <= keys) {
    return {.survey = {.strides = {.offset = -1}}};
  }
  // What the mask broadcasts along is surveyed once.
  const bool by_head = mask.strides[1] != 0 && mask.shape[1] > 1;
  const int64_t rows = by_head || (mask.strides[2] != 0 && mask.shape[2] > 1) ? pass.query_rows() : 1;
  const Dims whole{mask.shape[0], pass.form.k.shape[1], ceil_div(pass.query_rows(), queries),
                   ceil_div(mask.shape[3], keys)};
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
  arguments.add(pass.group()).add(rows).add(mask.shape[3]);
  target.launch(program,
                {.groups = found.table.size(),
                 .group_size = config.group,
                 .work = found.table.size() * queries * keys * kWorkPerElement},
                arguments);
  return found;
}

}  // namespace paddle_opencl::compute::attention
