#pragma once

#include "compute/core/config.h"
#include "compute/core/target.h"
#include "compute/core/task_params.cl.h"

namespace paddle_opencl::compute {

using Macro = std::pair<std::string_view, int64_t>;
// A line of #define for each.
std::string definitions(std::span<const Macro> macros);

// The variant of a kernel that needs only the prelude and a few whole-number macros.
struct Program {
  std::string_view kernel;
  FixedVector<const std::string_view*, 9> texts;
  KernelConfig config;
  DType input;
  DType output;
  std::optional<DType> side;  // of a further tensor, for load_side()
  FixedVector<Macro, 20> macros;
  std::optional<SubGroups> sub_groups;  // for the joins of sub_group.cl

  // `library` follows the prelude.
  Source source(std::string_view library = {}) const;
  friend auto operator<=>(const Program&, const Program&) = default;
};

// Launches a kernel whose last argument is its Tasks. All tasks together take about `cost` element steps.
// `bytes` are those of a Grid.
template <std::derived_from<Program> Variant = Program>
void run_tasks(const Target& target, const Variant& program, Arguments& arguments, int64_t count, int64_t cost,
               int64_t bytes = 0) {
  if (count == 0) return;
  const KernelConfig& config = program.config;
  const int64_t share = config.cpu_style() ? ceil_div(count, cpu_groups(target.capabilities(), cost)) : 1;
  arguments.add(Tasks{.count = count, .share = share});
  target.launch(program, {.groups = ceil_div(count, share * config.group), .group_size = config.group, .bytes = bytes},
                arguments);
}

}  // namespace paddle_opencl::compute
