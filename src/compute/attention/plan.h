#pragma once

#include "compute/attention/pass.h"
#include "compute/core/config.h"

namespace paddle_opencl::compute::attention {

// The kernel's way to multiply: tiles_cpu.cl, tiles_fma.cl, tiles_units.cl or attention_few_queries.cl.
enum class Method : uint8_t { kCpu, kFma, kUnits, kFewQueries };

// The terms are those of work.cl.
struct Plan {
  std::string_view name;  // as in users' files of winners
  Method method = Method::kCpu;
  KernelConfig config;
  int tile = 0, block = 0, slice = 0, slices = 1;
  int vectors = 1;  // in a Line
  bool aligned = false;
  bool keeps_owned = false;
  bool apart = false;  // the gradients of k and of v take a launch each
  int64_t splits = 1;
  double cost = 0;

  int64_t tiles(const Pass& pass) const { return ceil_div(pass.owned_rows(), tile); }
  int64_t groups(const Pass& pass) const {
    return pass.form.q.shape[0] * pass.form.k.shape[1] * tiles(pass) * slices * splits;
  }
};

// DOTS and ADDS of work.cl.
struct Sides {
  int dots, adds;
};
// Those of each launch.
FixedVector<Sides, 2> launches_of(Mode mode, bool apart);

// At least one. Dearer ones need fewer registers.
inline constexpr int kMostPlans = 7;
using Plans = FixedVector<Plan, kMostPlans>;
Plans plans_for(const Target& target, const Pass& pass);

}  // namespace paddle_opencl::compute::attention
