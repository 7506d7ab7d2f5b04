#include "compute/attention/append.h"

#include "compute/attention/append.cl.h"
#include "compute/attention/append_params.cl.h"
#include "compute/attention/attention_params.cl.h"
#include "compute/core/program.h"
#include "compute/formula/library/check_index.cl.h"
#include "compute/formula/library/pairs.cl.h"
#include "device/diagnostics/counters.h"

namespace paddle_opencl::compute {
namespace {

int64_t offset_of(const Output& view) { return view ? view->element_offset() : -1; }

// These two add the buffers of the spans, the table and the sequences.
void add_tokens(Arguments& arguments, AppendParams& params, const View& table, const NewTokens& tokens) {
  params.table = table.element_offset();
  params.firsts = tokens.firsts.element_offset();
  params.counts = tokens.counts.element_offset();
  params.pasts = tokens.pasts.element_offset();
  params.batch = table.shape[0];
  params.pages_per_entry = table.shape[1];
  arguments.write(View{}.range())
      .read(table.range())
      .read(tokens.firsts.range(tokens.pasts.offset - tokens.firsts.offset));
}

void add_tokens(Arguments& arguments, AppendParams& params, const View& /*table*/, const Steps& steps) {
  const Output pasts = steps.pasts.is_tensor() ? Output(steps.pasts.view) : std::nullopt;
  params.pasts = offset_of(pasts);
  params.past_of_all = pasts ? 0 : steps.pasts.view.offset;
  params.spans = steps.spans.element_offset();
  params.most_keys = steps.most_keys;
  params.operation = OperationScope::current_id();
  arguments.write(steps.spans.range()).read(View{}.range()).read(pasts.value_or(View{}).range());
}

}  // namespace

void append(const Target& target, const PagedCache& cache, const Append& form) {
  const View& x = form.x;
  const KernelConfig config = config_for(target.capabilities(), math_type(x.dtype), x.size());
  const Output keys = form.stores ? Output(cache.keys) : std::nullopt;
  const Output values = form.stores ? Output(cache.values) : std::nullopt;
  const bool halves = form.rotary && !form.neighbours;
  const int64_t width = x.shape[2] / (halves ? 2 : 1);
  AppendParams params{.x = x.element_offset(),
                      .rotated = offset_of(form.rotated),
                      .owners = offset_of(form.owners),
                      .keys = offset_of(keys),
                      .values = offset_of(values),
                      .query_heads = x.shape[1] - 2 * cache.keys.shape[1],
                      .key_heads = cache.keys.shape[1],
                      .features = x.shape[2],
                      .page_size = cache.keys.shape[2],
                      .prefix = form.prefix,
                      .group = form.grouped ? x.shape[1] / cache.keys.shape[1] - 2 : 0,
                      .piece = config.cpu_style() ? width : config.width};
  params.pieces = ceil_div(width, params.piece);
  if (const Output& rotary = form.rotary) {
    require(x.shape[2] % 2 == 0, "cannot rotate {} features in pairs", x.shape[2]);
    params.cosines = rotary->element_offset();
    params.sines = rotary->at(0, 1).element_offset();
    (form.by_token ? params.angle_token : params.angle_batch) = rotary->strides[1];
    params.angle_position = form.by_token ? 0 : rotary->strides[2];
    params.angle_step = rotary->strides[3];
  }
  Arguments arguments;
  arguments.read(x.range());
  for (const Output& each : {form.rotated, form.owners, keys, values}) arguments.write(each.value_or(View{}).range());
  std::visit([&](const auto& tokens) { add_tokens(arguments, params, cache.table, tokens); }, form.tokens);
  arguments.read(form.rotary.value_or(View{}).range());
  const Steps* steps = std::get_if<Steps>(&form.tokens);
  if (steps != nullptr) arguments.add_fault_record();
  arguments.add(params);
  run_tasks(target,
            {.kernel = "append",
             .texts = {&source::check_index, &source::pairs, &source::attention_params, &source::append_params,
                       &source::append},
             .config = config,
             .input = x.dtype,
             .output = form.rotated.value_or(cache.keys).dtype,
             .side = form.rotary.value_or(x).dtype,
             .macros = {{"ROTATES", form.rotary.has_value()},
                        {"HALVES", halves},
                        {"BY_PAIR", form.rotary && form.rotary->shape[3] < x.shape[2]},
                        {"STEPS", steps != nullptr},
                        {"NARROW_PASTS", steps != nullptr && steps->pasts.view.dtype == DType::kInt32}}},
            arguments, x.shape[0] * x.shape[1] * params.pieces, 4 * x.size(), 2 * x.range().bytes);
}

}  // namespace paddle_opencl::compute
