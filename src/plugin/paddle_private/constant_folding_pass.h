#pragma once

namespace paddle_opencl::plugin {

// Paddle's `constant_folding_pass` takes a buffer that the model writes for a constant, and makes one tensor for all
// runs of a constant that is written or returned. From now on it sees neither in a program for one of our devices.
void confine_constant_folding();

}  // namespace paddle_opencl::plugin
