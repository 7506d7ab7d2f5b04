#pragma once

#include "compute/random/random.h"
#include "paddle/phi/core/generator.h"
#include "plugin/context.h"

namespace paddle_opencl::plugin {

// A seed of 0 means Paddle's generator, which then moves on.
inline compute::RandomState next_state(const Context& ctx, int seed = 0) {
  if (seed != 0) return {.seed = static_cast<uint64_t>(seed)};
  const auto [generator_seed, offset] = ctx.paddle().GetGenerator()->IncrementOffset(1);
  return {.seed = generator_seed, .offset = offset};
}

}  // namespace paddle_opencl::plugin
