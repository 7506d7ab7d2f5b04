#include "compute/core/program.h"

namespace paddle_opencl::compute {

Source Program::source(std::string_view library) const {
  std::string text = prelude(config, input, output);
  if (side) text += accessors(config, "_side", *side);
  text += library;
  for (const auto& [name, value] : macros) text += fmt::format("#define {} {}\n", name, value);
  for (const std::string_view* part : texts) text += *part;
  return {.kernel_name = std::string(kernel), .text = text};
}

}  // namespace paddle_opencl::compute
