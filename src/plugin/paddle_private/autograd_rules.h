#pragma once

namespace paddle_opencl::plugin {

// Eager mode builds some higher derivatives from other ops, by rules that are wrong for complex numbers, and for silu
// and linear wrong altogether. This corrects them for tensors on our devices.
void correct_higher_derivatives();

}  // namespace paddle_opencl::plugin
