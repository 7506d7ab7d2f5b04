#include "compute/random/nucleus.h"

#include "compute/core/program.h"
#include "compute/core/sub_group.h"
#include "compute/map/map.h"
#include "compute/random/nucleus.cl.h"

namespace paddle_opencl::compute {

void draw_from_nucleus(const Target& target, const Nucleus& nucleus, const View& probabilities, const View& places) {
  if (places.empty()) return;
  if (probabilities.shape[1] >> 30 != 0) fail(ErrorKind::kUnsupported, "cannot draw from 2^30 probabilities or more");
  const KernelConfig config = config_for(target.capabilities(), math_type(probabilities.dtype));
  const Temporary settings = target.temporary(config.math, {places.size(), 3});
  map(target, "ulong seed, ulong offset, ulong i, mass, least => 1 - random_uniform(seed, offset, i), mass, least",
      {nucleus.seed, nucleus.offset, nucleus.seed.is_tensor() ? Operand(0) : Operand::index_along(places.shape, 0),
       nucleus.mass, nucleus.least},
      {settings.sliced(1, 0, 1), settings.sliced(1, 1, 1), settings.sliced(1, 2, 1)}, config.math);
  Arguments arguments;
  for (const View& each : {probabilities, View(settings)}) arguments.read(each.range()).add(each.element_offset());
  arguments.write(places.range()).add(places.element_offset());
  arguments.add(probabilities.shape[1]).add<int64_t>(nucleus.whole_last ? 1 : 0);
  constexpr int64_t kPasses = 64;
  target.launch(
      Program{.kernel = "draw_from_nucleus",
              .texts = {&source::nucleus},
              .config = config,
              .input = probabilities.dtype,
              .output = probabilities.dtype,
              .sub_groups = usable_sub_groups(target)},
      {.groups = places.size(), .group_size = config.group, .work = probabilities.size() * kPasses * kWorkPerElement, .bytes = 35 * probabilities.range().bytes},
      arguments);
}

}  // namespace paddle_opencl::compute
