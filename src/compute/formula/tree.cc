#include "compute/formula/tree.h"

#include "device/error.h"

namespace paddle_opencl::compute {

std::string SourceLocation::describe(std::string_view problem) const {
  const size_t start = offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1;
  const std::string_view line = text.substr(start, text.find('\n', start) - start);
  const size_t column = offset - start + 1;
  return fmt::format("{}, at column {} of the formula\n  {}\n  {:>{}}", problem, column, line, '^', column);
}

void SourceLocation::fail(std::string_view problem) const {
  throw Error(ErrorKind::kInvalidArgument, describe(problem));
}

}  // namespace paddle_opencl::compute
