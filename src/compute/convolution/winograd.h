#pragma once

#include "compute/gemm/packed.h"
#include "compute/window/window.h"

namespace paddle_opencl::compute {

// Winograd's F(4x4, 3x3) (Lavin and Gray, "Fast algorithms for convolutional neural networks"): 36 products for each
// tile of 16 outputs, in place of 144. An infinity or NaN in x spreads over the tiles that it touches.

bool suits_winograd(const Window& window, const Dims& filter);

// The panels of a filter [out, in, 3, 3].
HostTensor winograd_panels(const Capabilities& device, const HostTensor& filter);

// x and y are dense float32 [batch, height, width, channels].
void convolve_winograd(const Target& target, const Window& window, const View& x, const View& panels, const View& y,
                       const Epilogue& epilogue);

}  // namespace paddle_opencl::compute
