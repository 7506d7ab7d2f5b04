#pragma once

#include "paddle/phi/backends/custom/custom_context.h"

namespace paddle_opencl::plugin {

// For code that Paddle calls without a context: the device that it last chose in this thread, and a device's context.
phi::Place current_place();
const phi::CustomContext& context_at(const phi::Place& place);
// The current stream there, which now follows the ops so far of all the others.
void* stream_after_ops(const phi::Place& place);
phi::Place place_of(const void* address);
bool is_ours(const phi::Place& place);

// Tensor.numpy() waits for the stream before its copy, which waits anyway. While this thread is in it, that is dropped.
void set_reading_back(bool reads);

}  // namespace paddle_opencl::plugin
