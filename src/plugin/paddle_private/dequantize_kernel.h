#pragma once

namespace paddle_opencl::plugin {

// In the new IR, Paddle's `dequantize_linear` names the kernel `quantize_linear`. This gives it its own, in every
// program for our device.
void correct_dequantize_kernel();

}  // namespace paddle_opencl::plugin
