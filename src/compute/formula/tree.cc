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

uint32_t parameters_behind(const Tree& tree, std::span<const Expr> uses) {
  std::vector<bool> is_used(tree.variables.size());
  const auto mark = [&](const Node& node) {
    if (node.kind == Node::Kind::kVariable) is_used[node.variable] = true;
  };
  for (const Expr& use : uses) each_node(*use, mark);
  uint32_t parameters = 0;
  for (size_t i = is_used.size(); i-- > 0;) {
    const Variable& variable = tree.variables[i];
    if (!is_used[i] || !variable.combiner.empty()) continue;
    if (variable.value) {
      each_node(*variable.value, mark);
    } else {
      parameters |= 1U << i;
    }
  }
  return parameters;
}

}  // namespace paddle_opencl::compute
