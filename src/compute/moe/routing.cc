#include "compute/moe/routing.h"

#include "compute/core/program.h"
#include "compute/formula/library/check_index.cl.h"
#include "compute/map/map.h"
#include "compute/moe/routing.cl.h"
#include "compute/moe/routing_params.cl.h"
#include "compute/scan/scan.h"

namespace paddle_opencl::compute {
namespace {

RouteSide side_of(const Route& route) {
  return {.index = route.index.element_offset(),
          .rows = route.rows.bits().element_offset(),
          .count = route.rows.shape[0],
          .name = route.name};
}

}  // namespace

void rank_tokens(const Target& target, const View& types, const View& text_index, const View& image_index) {
  const Temporary ranks = target.temporary(DType::kInt32, {2, types.size()});
  map(target, "type => number(type == 0), number(type > 0)", {types}, {ranks.at(0, 0), ranks.at(0, 1)});
  running_sum(target, {.exclusive = true}, ranks.around(1), ranks.around(1));
  map(target, "type, rank, old => where(type == 0, rank, old)", {types, ranks.at(0, 0), text_index}, {text_index});
  map(target, "type, rank, old => where(type > 0, rank, old)", {types, ranks.at(0, 1), image_index}, {image_index});
}

void route_tokens(const Target& target, const View& types, const View& tokens, const Route& text, const Route& image,
                  bool outwards) {
  if (types.empty()) return;
  const View bits = tokens.bits();
  KernelConfig config = config_for(target.capabilities(), math_type(bits.dtype));
  config.width = std::max(config.width, 16 / size_of(bits.dtype));
  const int64_t width = bits.size() / types.size();
  const int64_t piece = config.cpu_style() ? 16384 : config.width;
  const RouteParams params{.types = types.element_offset(),
                           .tokens = bits.element_offset(),
                           .width = width,
                           .piece = piece,
                           .pieces = std::max<int64_t>(ceil_div(width, piece), 1),
                           .outwards = outwards ? 1 : 0,
                           .past_cache = outgrows_cache(tokens) ? 1 : 0};
  Arguments arguments;
  const auto add_rows = [&](const View& rows, bool written) { arguments.read_or_write(rows.range(), written); };
  arguments.read(types.range());
  add_rows(tokens, !outwards);
  for (const Route* route : {&text, &image}) {
    arguments.read(route->index.range());
    add_rows(route->rows, outwards);
  }
  arguments.add_fault_record().add(side_of(text)).add(side_of(image)).add(params);
  run_tasks(target,
            {.kernel = "route",
             .texts = {&source::check_index, &source::routing_params, &source::routing},
             .config = config,
             .input = bits.dtype,
             .output = bits.dtype},
            arguments, types.size() * params.pieces, 2 * bits.size());
}

}  // namespace paddle_opencl::compute
