#include "compute/sequence/beams.h"

#include "compute/core/program.h"
#include "compute/formula/library/check_index.cl.h"
#include "compute/sequence/beams.cl.h"
#include "device/diagnostics/counters.h"

namespace paddle_opencl::compute {

void trace_beams(const Target& target, const View& ids, const View& parents, const View& out) {
  if (out.empty()) return;
  Arguments arguments;
  for (const View& each : {ids, parents}) arguments.read(each.range()).add(each.element_offset());
  arguments.write(out.range()).add(out.element_offset());
  arguments.add_fault_record().add<int64_t>(OperationScope::current_id()).add(out.shape[0]).add(out.shape[2]);
  run_tasks(target,
            {.kernel = "trace_beams",
             .texts = {&source::check_index, &source::beams},
             .config = config_for(target.capabilities(), math_type(ids.dtype)),
             .input = ids.dtype,
             .output = ids.dtype},
            arguments, out.shape[1] * out.shape[2], 8 * out.size());
}

}  // namespace paddle_opencl::compute
