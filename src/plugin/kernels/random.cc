#include "compute/random/random.h"

#include "compute/map/map.h"
#include "paddle/phi/core/generator.h"
#include "plugin/kernels/groups.h"

namespace paddle_opencl::plugin {
namespace {

using compute::RandomState;

// A seed of 0 means Paddle's generator, which then moves on.
RandomState next_state(const Context& ctx, int seed) {
  if (seed != 0) return {.seed = static_cast<uint64_t>(seed)};
  const auto [generator_seed, offset] = ctx.paddle().GetGenerator()->IncrementOffset(1);
  return {.seed = generator_seed, .offset = offset};
}

void uniform(const Context& ctx, const IntArray& shape, DataType dtype, const Scalar& low, const Scalar& high, int seed,
             DenseTensor* out) {
  compute::uniform(ctx, next_state(ctx, seed), low.to<double>(), high.to<double>(),
                   ctx.output(out, dtype, to_dims(shape.GetData())));
}

void gaussian(const Context& ctx, const IntArray& shape, float mean, float deviation, int seed, DataType dtype,
              DenseTensor* out) {
  compute::normal(ctx, next_state(ctx, seed), mean, deviation, ctx.output(out, dtype, to_dims(shape.GetData())));
}

void randint(const Context& ctx, int low, int high, const IntArray& shape, DataType dtype, DenseTensor* out) {
  require(low < high, "low ({}) must be below high ({})", low, high);
  compute::uniform_integers(ctx, next_state(ctx, 0), low, high, ctx.output(out, dtype, to_dims(shape.GetData())));
}

// Paddle scales either the kept elements in training or all of them in inference.
double dropout_scale(const Scalar& probability, bool is_test, const std::string& mode) {
  const auto p = probability.to<double>();
  require(p >= 0 && p <= 1, "p must be between 0 and 1, not {}", p);
  if (mode != "upscale_in_train") return is_test ? 1 - p : 1;
  return is_test || p == 1 ? 1 : 1 / (1 - p);
}

void dropout(const Context& ctx, const DenseTensor& x, const OptionalTensor& seed_tensor, const Scalar& p, bool is_test,
             const std::string& mode, int seed, bool fix_seed, DenseTensor* out, DenseTensor* mask) {
  const double scale = dropout_scale(p, is_test, mode);
  const View from = ctx.view(x);
  const View to = ctx.output(out, x.dtype(), from.shape);
  if (is_test) {
    compute::map(ctx, "x, scale => x * scale", {from, scale}, {to});
    return;
  }
  if (seed_tensor) seed = static_cast<int>(ctx.read(*seed_tensor).at(0));
  const RandomState state =
      seed_tensor || fix_seed ? RandomState{.seed = static_cast<uint64_t>(seed)} : next_state(ctx, 0);
  compute::dropout(ctx, state, p.to<double>(), scale, from, to,
                   mask != nullptr ? Output(ctx.output(mask, DataType::UINT8, from.shape)) : std::nullopt);
}

void dropout_grad(const Context& ctx, const DenseTensor& mask, const DenseTensor& dout, const Scalar& p, bool is_test,
                  const std::string& mode, DenseTensor* dx) {
  compute::map(ctx, "dy, kept, scale => where(kept != 0, dy * scale, 0)",
               {ctx.view(dout), is_test ? Operand(1) : Operand(ctx.view(mask)), dropout_scale(p, is_test, mode)},
               {ctx.output_like(dx, dout)});
}

}  // namespace

void add_random_kernels(Registry& registry) {
  registry.add<"uniform", uniform>(kFloats);
  registry.add<"gaussian", gaussian>(kFloats);
  registry.add<"randint", randint>(kTypes<DataType::INT32, DataType::INT64>);
  registry.add<"dropout", dropout>(kFloats);
  registry.add<"dropout_grad", dropout_grad>(kFloats);
}

}  // namespace paddle_opencl::plugin
