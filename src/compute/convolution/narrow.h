#pragma once

#include "compute/core/target.h"

// Convolutions with few channels in a group, for which a CPU's product would pack more than it multiplies. Operands are
// viewed as [batch, group, out, in, positions..., taps...], with size 1 on the axes that they lack.
namespace paddle_opencl::compute::narrow {

// Never to the gradient of a filter, which has no positions.
bool applies(const Capabilities& device, const View& patches, const View& weights, const View& y);
void correlate(const Target& target, const View& patches, const View& weights, const View& y);

}  // namespace paddle_opencl::compute::narrow
