#pragma once

#include "compute/random/random.h"
#include "paddle/phi/core/generator.h"
#include "plugin/context.h"

namespace paddle_opencl::plugin {

inline compute::RandomState next_state(phi::Generator& generator) {
  const auto [seed, offset] = generator.IncrementOffset(1);
  return {.seed = seed, .offset = offset, .from_generator = true};
}

// A seed of 0 means Paddle's generator, which then moves on.
inline compute::RandomState next_state(const Context& ctx, int seed = 0) {
  return seed != 0 ? compute::RandomState{.seed = static_cast<uint64_t>(seed)}
                   : next_state(*ctx.paddle().GetGenerator());
}

}  // namespace paddle_opencl::plugin
