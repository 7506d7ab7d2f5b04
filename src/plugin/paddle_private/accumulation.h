#pragma once

namespace paddle_opencl::plugin {

// Autograd adds row-sparse gradients up without asking for a kernel, and takes every device but CUDA for the CPU. This
// sends those three calls within Paddle's library to the device instead.
void redirect_row_sparse_accumulation();

}  // namespace paddle_opencl::plugin
