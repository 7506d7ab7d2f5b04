#pragma once

#include "compute/core/dialect.h"
#include "compute/core/target.h"
#include "compute/formula/epilogue.h"

namespace paddle_opencl::compute {

// The variant of a kernel that needs only the prelude and a few whole-number macros.
struct Program {
  std::string_view kernel;
  FixedVector<const std::string_view*, 4> texts;
  Dialect dialect;
  DType input;
  DType output;
  std::optional<DType> side;  // of a further tensor, for load_side()
  std::optional<Epilogue::Variant> epilogue;
  FixedVector<std::pair<std::string_view, int64_t>, 12> macros;

  Source source() const;
  friend auto operator<=>(const Program&, const Program&) = default;
};

// Launches a kernel whose last argument is the Tasks of prelude.cl. All tasks together take about `cost` element steps.
void run_tasks(const Target& target, const Program& program, Arguments& arguments, int64_t count, int64_t cost);

}  // namespace paddle_opencl::compute
