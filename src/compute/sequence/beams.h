#pragma once

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The ids of each beam's ancestors. All are dense [time, batch, beams], of one dtype. A parent that does not exist is
// reported to the stream.
void trace_beams(const Target& target, const View& ids, const View& parents, const View& out);

}  // namespace paddle_opencl::compute
