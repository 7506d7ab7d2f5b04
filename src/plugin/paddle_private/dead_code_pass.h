#pragma once

namespace paddle_opencl::plugin {

// Paddle's `dead_code_elimination_pass` drops an `if` or a loop whose results nothing reads, even if it writes in
// place. From now on it does not see those in a predictor that has had our passes.
void confine_dead_code_pass();

}  // namespace paddle_opencl::plugin
