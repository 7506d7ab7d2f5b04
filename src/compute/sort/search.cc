#include "compute/sort/search.h"

#include <bit>

#include "compute/core/program.h"
#include "compute/sort/search.cl.h"

namespace paddle_opencl::compute {

void search_sorted(const Target& target, const View& sorted, const View& values, bool after_equals,
                   const View& places) {
  require(sorted.dtype == values.dtype, "cannot look for {} among {}", info(values.dtype).name,
          info(sorted.dtype).name);
  const int64_t length = sorted.rank() == 0 ? 1 : sorted.shape.back();
  const KernelConfig config = config_for(target.capabilities(), math_type(values.dtype));
  Arguments arguments;
  for (const View& view : {sorted, values}) arguments.read(view.range()).add(view.element_offset());
  arguments.write(places.range()).add(places.element_offset());
  arguments.add(length).add(sorted.rank() > 1 ? values.shape.back() : values.size()).add<int64_t>(after_equals ? 1 : 0);
  run_tasks(
      target,
      {.kernel = "search", .texts = {&source::search}, .config = config, .input = values.dtype, .output = places.dtype},
      arguments, values.size(), values.size() * 8 * std::bit_width(static_cast<uint64_t>(length)));
}

}  // namespace paddle_opencl::compute
