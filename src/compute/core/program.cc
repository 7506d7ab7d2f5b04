#include "compute/core/program.h"

namespace paddle_opencl::compute {

Source Program::source() const {
  std::string text = prelude(dialect, input, output);
  if (side) text += accessors(dialect, "_side", *side);
  if (epilogue) text += epilogue->source(dialect);
  for (const auto& [name, value] : macros) text += fmt::format("#define {} {}\n", name, value);
  for (const std::string_view* part : texts) text += *part;
  return {.kernel_name = std::string(kernel), .text = text};
}

void run_tasks(const Target& target, const Program& program, Arguments& arguments, int64_t count, int64_t cost) {
  if (count == 0) return;
  const Dialect& dialect = program.dialect;
  const int64_t share = dialect.cpu_shaped() ? ceil_div(count, cpu_groups(target.capabilities(), cost)) : 1;
  arguments.add(std::array{count, share});
  target.launch(program, {.groups = ceil_div(count, share * dialect.group), .group_size = dialect.group}, arguments);
}

}  // namespace paddle_opencl::compute
