#pragma once

#include <string_view>

namespace paddle_opencl::plugin {

// Call from a catch block. Any exception but Paddle's own aborts the process, so everything that Paddle calls ends
// here.
[[noreturn]] void rethrow_for_paddle(std::string_view op);

}  // namespace paddle_opencl::plugin
