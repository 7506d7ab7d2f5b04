#include "compute/attention/append.h"

#include "compute/attention/append.cl.h"
#include "compute/attention/append_params.cl.h"
#include "compute/core/program.h"

namespace paddle_opencl::compute {

void append(const Target& target, const PagedCache& cache, const Append& form) {
  const View& x = form.x;
  const KernelConfig config = config_for(target.capabilities(), math_type(x.dtype), x.size());
  const auto offset_of = [](const Output& view) { return view ? view->element_offset() : -1; };
  const Output keys = form.stores ? Output(cache.keys) : std::nullopt;
  const Output values = form.stores ? Output(cache.values) : std::nullopt;
  const int64_t pairs = x.shape[2] / 2;
  AppendParams params{.x = x.element_offset(),
                      .rotated = offset_of(form.rotated),
                      .owners = offset_of(form.owners),
                      .keys = offset_of(keys),
                      .values = offset_of(values),
                      .table = cache.table.element_offset(),
                      .firsts = form.tokens.firsts.element_offset(),
                      .counts = form.tokens.counts.element_offset(),
                      .pasts = form.tokens.pasts.element_offset(),
                      .batch = cache.table.shape[0],
                      .query_heads = x.shape[1] - 2 * cache.keys.shape[1],
                      .key_heads = cache.keys.shape[1],
                      .pairs = pairs,
                      .page_size = cache.keys.shape[2],
                      .pages_per_entry = cache.table.shape[1],
                      .prefix = form.prefix,
                      .piece = config.cpu_style() ? pairs : config.width};
  params.pieces = ceil_div(pairs, params.piece);
  if (const Output& rotary = form.rotary) {
    params.cosines = rotary->element_offset();
    params.sines = rotary->at(0, 1).element_offset();
    params.angle_batch = rotary->strides[1];
    params.angle_position = rotary->strides[2];
    params.angle_pair = rotary->strides[3];
  }
  Arguments arguments;
  arguments.read(x.range());
  for (const Output& each : {form.rotated, form.owners, keys, values}) arguments.write(each.value_or(View{}).range());
  arguments.read(cache.table.range())
      .read(form.tokens.firsts.range(form.tokens.pasts.offset - form.tokens.firsts.offset));
  arguments.read(form.rotary.value_or(View{}).range()).add(params);
  run_tasks(target,
            {.kernel = "append",
             .texts = {&source::append_params, &source::append},
             .config = config,
             .input = x.dtype,
             .output = form.rotated.value_or(cache.keys).dtype,
             .side = form.rotary.value_or(x).dtype,
             .macros = {{"ROTATES", form.rotary.has_value()}, {"NEIGHBOURS", form.neighbours}}},
            arguments, x.shape[0] * x.shape[1] * params.pieces, 4 * x.size());
}

}  // namespace paddle_opencl::compute
