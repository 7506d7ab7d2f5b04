#pragma once

namespace paddle_opencl::plugin {

// Whether this Paddle lets us register them.
bool has_custom_ops();
// Makes our custom operators known to Paddle, in whichever order a program then uses predictors, `paddle_opencl.ops`
// and operators of its own.
void register_custom_ops();
// Until a predictor is made, a program knows none of them.
void register_custom_ops_for_programs();

}  // namespace paddle_opencl::plugin
