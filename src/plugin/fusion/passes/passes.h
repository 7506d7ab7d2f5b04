#pragma once

#include <string>
#include <vector>

namespace paddle_opencl::plugin {

// Registers our passes with Paddle, and returns the names of those that predictors run.
std::vector<std::string> register_passes();

}  // namespace paddle_opencl::plugin
