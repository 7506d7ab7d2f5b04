#pragma once

#include "compute/core/target.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Each tap of each position of y, as a view [batch, channels, positions..., taps...]. Only if some fall outside x is it
// copied, with a border of zeros.
Temporary patches(const Target& target, const View& x, const View& y, const Window& window);

}  // namespace paddle_opencl::compute
