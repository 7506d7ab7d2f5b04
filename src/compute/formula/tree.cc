#include "compute/formula/tree.h"

#include "device/error.h"

namespace paddle_opencl::compute {

std::string SourceLocation::describe(std::string_view problem) const {
  return fmt::format("{}, at column {} of the formula\n  {}\n  {:>{}}", problem, offset + 1, text, '^', offset + 1);
}

void SourceLocation::fail(std::string_view problem) const {
  throw Error(ErrorKind::kInvalidArgument, describe(problem));
}

}  // namespace paddle_opencl::compute
