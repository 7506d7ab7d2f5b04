#pragma once

#include <vector>

#include "compute/core/target.h"

namespace paddle_opencl::compute {

// The knobs that matter on a device.
std::vector<const Knob*> searched_knobs(const Capabilities& device);

// Races the choices of one knob on typical work, with the other knobs as `tuning` has them. Returns the winner.
int64_t race_knob(const Target& target, const Tuning& tuning, const Knob& knob);

}  // namespace paddle_opencl::compute
