#pragma once

#include "compute/random/random.h"
#include "paddle/phi/core/generator.h"
#include "plugin/capture/capture.h"
#include "plugin/core/context.h"
#include "plugin/core/scalars.h"

namespace paddle_opencl::plugin {

inline compute::RandomState next_state(const Context& ctx, phi::Generator& generator) {
  const auto [seed, offset] = generator.IncrementOffset(1);
  if (ctx.capture() != nullptr) ctx.capture()->note_draw(generator, {.seed = seed, .offset = offset});
  return {.seed = seed, .offset = offset, .from_generator = true};
}

// A seed of 0 means Paddle's generator, which then moves on.
inline compute::RandomState next_state(const Context& ctx, int seed = 0) {
  return seed != 0 ? compute::RandomState{.seed = static_cast<uint64_t>(seed)}
                   : next_state(ctx, *ctx.paddle().GetGenerator());
}

inline compute::RandomState dropout_state(const Context& ctx, Maybe seed_tensor, bool fix_seed, int seed) {
  if (seed_tensor) seed = static_cast<int>(read_doubles(ctx, *seed_tensor).at(0));
  return seed_tensor || fix_seed ? compute::RandomState{.seed = static_cast<uint64_t>(seed)} : next_state(ctx);
}

// Paddle scales either the kept elements in training or all of them in inference.
inline double dropout_scale(const Scalar& probability, bool is_test, Text mode) {
  const auto p = probability.to<double>();
  require(p >= 0 && p <= 1, "p must be between 0 and 1, not {}", p);
  if (mode != "upscale_in_train") return is_test ? 1 - p : 1;
  return is_test || p == 1 ? 1 : 1 / (1 - p);
}

}  // namespace paddle_opencl::plugin
