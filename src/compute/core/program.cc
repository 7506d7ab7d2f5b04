#include "compute/core/program.h"

#include "compute/core/sub_group.h"

namespace paddle_opencl::compute {

std::string definitions(std::span<const Macro> macros) {
  std::string text;
  for (const auto& [name, value] : macros) text += fmt::format("#define {} {}\n", name, value);
  return text;
}

Source Program::source(std::string_view library) const {
  std::string text = prelude(config, input, output);
  if (side) text += accessors(config, "_side", *side);
  if (sub_groups) text += sub_group_source(*sub_groups);
  text += library;
  text += definitions(macros);
  for (const std::string_view* part : texts) text += *part;
  return {.kernel_name = std::string(kernel), .text = text};
}

}  // namespace paddle_opencl::compute
