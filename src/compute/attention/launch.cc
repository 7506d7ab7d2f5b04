#include "compute/attention/launch.h"

#include "compute/attention/attention_few_queries.cl.h"
#include "compute/attention/attention_forward.cl.h"
#include "compute/attention/attention_join.cl.h"
#include "compute/attention/attention_key_grad.cl.h"
#include "compute/attention/attention_query_grad.cl.h"
#include "compute/attention/attention_weights.cl.h"
#include "compute/attention/repair.cl.h"
#include "compute/attention/rows.cl.h"
#include "compute/attention/scores.cl.h"
#include "compute/attention/survey.h"
#include "compute/attention/tiles.cl.h"
#include "compute/attention/tiles_cpu.cl.h"
#include "compute/attention/tiles_fma.cl.h"
#include "compute/attention/tiles_units.cl.h"
#include "compute/attention/work.cl.h"
#include "compute/core/outline.cl.h"
#include "compute/core/program.h"
#include "compute/core/sub_group.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/formula/library/philox.cl.h"
#include "compute/units/units.h"

namespace paddle_opencl::compute::attention {
namespace {

// By Mode.
constexpr auto kKernels = std::to_array<std::pair<std::string_view, const std::string_view*>>({
    {"attention_forward", &source::attention_forward},
    {"attention_weights", &source::attention_weights},
    {"attention_query_grad", &source::attention_query_grad},
    {"attention_key_grad", &source::attention_key_grad},
});
// By Method.
constexpr std::array kTiles{&source::tiles_cpu, &source::tiles_fma, &source::tiles_units};

struct Variant {
  Program program;
  MatrixUnits units;
  bool tiled;

  Source source() const {
    std::string library = units != MatrixUnits::kNone ? units_source(units, program.input) : "";
    if (tiled) library.append(source::maths).append(source::philox);
    return program.source(library);
  }
  friend auto operator<=>(const Variant&, const Variant&) = default;
};

Variant variant_of(const Target& target, const Pass& pass, const Plan& plan, Sides sides) {
  const Attention& form = pass.form;
  const bool on_units = plan.method == Method::kUnits;
  const bool fixes_sizes = on_units || (plan.method == Method::kFewQueries && plan.config.cpu_style());
  Program program{.kernel = "attention_few_queries",
                  .texts = {&source::attention_params, &source::rows, &source::outline, &source::work},
                  .config = plan.config,
                  .input = form.q.dtype,
                  .output = plan.splits > 1 ? plan.config.math : pass.first_result.dtype,
                  .side = form.mask ? form.mask->dtype : plan.config.math,
                  .macros = {{"OWNS_KEYS", pass.mode == Mode::kKeyGrad},
                             {"DOTS", sides.dots},
                             {"ADDS", sides.adds},
                             {"TILE", plan.tile},
                             {"BLOCK", plan.block},
                             {"SLICE", plan.slice},
                             {"SLICES", plan.slices},
                             {"VECTORS", plan.vectors},
                             {"ROWS_ALIGNED", plan.aligned},
                             {"KEEPS_OWNED", plan.keeps_owned},
                             // A GPU divides slowly, and fragments need their sizes.
                             {"HEAD_GROUP", plan.config.cpu_style() ? 0 : pass.group()},
                             {"KEY_SIZE", fixes_sizes ? form.q.shape[3] : 0},
                             {"VALUE_SIZE", fixes_sizes ? form.v.shape[3] : 0},
                             {"MASKED", form.mask.has_value()},
                             {"MASK_SHIFT", form.mask_shift},
                             {"INTERVALS", form.intervals.has_value()},
                             {"INTERVALS_BY_HEAD", pass.has_intervals_by_head()},
                             {"PAGE", form.pages ? form.k.shape[2] : 0},
                             {"QUANTIZED", form.k.dtype != form.q.dtype}},
                  .sub_groups = usable_sub_groups(target)};
  if (plan.method == Method::kFewQueries) {
    program.texts.push_back(&source::attention_few_queries);
    program.macros.push_back({"HIDES_KEYS", form.mask || (form.causal && (form.most_queries > 1 || form.spans))});
  } else {
    const auto& [name, text] = kKernels.at(static_cast<size_t>(pass.mode));
    program.kernel = name;
    program.macros.push_back({"DROPOUT", form.dropout > 0});
    for (const std::string_view* part :
         {&source::tiles, kTiles.at(static_cast<size_t>(plan.method)), &source::scores, &source::repair, text}) {
      program.texts.push_back(part);
    }
  }
  return {.program = program,
          .units = on_units ? target.capabilities().matrix_units : MatrixUnits::kNone,
          .tiled = plan.method != Method::kFewQueries};
}

AttentionParams params_of(const Pass& pass, const Plan& plan) {
  const Attention& form = pass.form;
  return {.q = strides_of(form.q),
          .k = strides_of(form.k),
          .v = strides_of(form.v),
          .dout = strides_of(pass.dout),
          .mask = strides_of(pass.mask()),
          .intervals = strides_of(pass.intervals()),
          .pages = strides_of(form.pages ? form.pages->unsqueezed(1).unsqueezed(1) : View{}),
          .stats = strides_of(pass.stats),
          .first_result = strides_of(pass.first_result),
          .second_result = strides_of(pass.second_result),
          .heads = form.k.shape[1],
          .group = pass.group(),
          .tiles = plan.tiles(pass),
          .queries = form.most_queries,
          .keys = form.most_keys,
          .key_size = form.q.shape[3],
          .value_size = form.v.shape[3],
          .causal = form.causal ? 1 : 0,
          .spans = form.spans ? form.spans->element_offset() : -1,
          .random_state = form.random_state.element_offset(),
          .splits = plan.splits};
}

// The views are those that are written, of all splits.
void walk(const Target& target, const Pass& pass, const Plan& plan, AttentionParams params, const View& stats,
          const View& first_result) {
  const Attention& form = pass.form;
  const bool owns_keys = pass.mode == Mode::kKeyGrad;
  const Surveyed surveyed =
      survey_mask(target, pass, owns_keys ? plan.block : plan.tile, owns_keys ? plan.tile : plan.block);
  params.survey = surveyed.survey;
  const Temporary bounds = bound_intervals(target, pass, owns_keys ? plan.tile : plan.block);
  params.bounds = strides_of(bounds);
  Arguments arguments;
  for (const View& each : {form.q, form.k, form.v, pass.dout, pass.mask()}) arguments.read(each.range());
  arguments.read_or_write(stats.range(), pass.mode == Mode::kForward || pass.mode == Mode::kQueryGrad);
  arguments.write(first_result.range()).write(pass.second_result.range());
  arguments.read(form.spans.value_or(Temporary{}).range()).read(form.random_state.range()).read(surveyed.table.range());
  arguments.read(pass.intervals().range()).read(bounds.range()).read(form.pages.value_or(View{}).range());
  arguments.add(params);
  add_number(arguments, plan.config.math, form.scale);
  add_number(arguments, plan.config.math, form.dropout);
  // The boost of the weights that are kept. An exact division in the kernel would spill on Meteor Lake.
  add_number(arguments, plan.config.math, 1 / (1 - form.dropout));
  const int64_t pairs = form.q.shape[0] * form.q.shape[1] * params.queries * params.keys;
  const int64_t per_pair = plan.method == Method::kFewQueries ? kWorkPerElement : 1 + plan.slices;
  for (const Sides& sides : launches_of(pass.mode, plan.apart)) {
    target.launch(
        variant_of(target, pass, plan, sides),
        {.groups = plan.groups(pass), .group_size = plan.config.group, .work = pairs * per_pair * 2 * pass.features()},
        arguments);
  }
}

void walk_in_splits(const Target& target, const Pass& pass, const Plan& plan) {
  const View& out = pass.first_result;
  const DType math = plan.config.math;
  const auto for_each_split = [&](int64_t last) {
    return target.temporary(math, {plan.splits, stored_entries(out), out.shape[1], out.shape[2], last});
  };
  const auto first_split = [&](const View& all) {
    return strides_of(all.at(0, 0).broadcast_to({out.shape[0], out.shape[1], out.shape[2], all.shape[4]}));
  };
  const Temporary sums = for_each_split(out.shape[3]);
  const Temporary stats = for_each_split(PART_COUNT);
  AttentionParams joined = params_of(pass, plan);
  joined.split_of_stats = stats.strides[0];
  joined.split_of_result = sums.strides[0];
  AttentionParams split = joined;
  split.stats = first_split(stats);
  split.first_result = first_split(sums);
  walk(target, pass, plan, split, stats, sums);

  Program join{.kernel = "attention_join",
               .texts = {&source::attention_params, &source::rows, &source::attention_join},
               .config = config_for(target.capabilities(), math, std::max(sums.size(), largest_index(out))),
               .input = math,
               .output = out.dtype,
               .macros = {{"HEAD_GROUP", 0}, {"PAGE", 0}, {"QUANTIZED", 0}}};
  join.macros.push_back(
      {"ROWS_ALIGNED", !join.config.cpu_style() && (out.shape[3] | sums.element_offset()) % join.config.width == 0});
  Arguments arguments;
  arguments.read(sums.range()).read(stats.range()).write(pass.stats.range()).write(out.range());
  arguments.read(pass.form.spans.value_or(Temporary{}).range()).add(split.first_result).add(split.stats).add(joined);
  const int64_t tasks = out.shape[0] * out.shape[1] * joined.queries * ceil_div(out.shape[3], join.config.width);
  run_tasks(target, join, arguments, tasks, sums.size());
}

}  // namespace

Fit fit_of(const Target& target, const Pass& pass, const Plan& plan) {
  Fit fit;
  for (const Sides& sides : launches_of(pass.mode, plan.apart)) {
    Kernel& kernel = target.kernel(variant_of(target, pass, plan, sides));
    fit = plan.method == Method::kUnits ? fit_on_units(kernel) : kernel.fit();
    if (!fit.launchable || fit.spilled > 0) break;
  }
  return fit;
}

void run(const Target& target, const Pass& pass, const Plan& plan) {
  if (plan.splits > 1) {
    walk_in_splits(target, pass, plan);
  } else {
    walk(target, pass, plan, params_of(pass, plan), pass.stats, pass.first_result);
  }
}

}  // namespace paddle_opencl::compute::attention
