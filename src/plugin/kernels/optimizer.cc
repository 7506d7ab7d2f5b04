#include "compute/map/map.h"
#include "plugin/kernels/groups.h"

namespace paddle_opencl::plugin {
namespace {

using In = const DenseTensor&;
using Maybe = const OptionalTensor&;

// With master weights, an update reads and writes those, and the parameter gets a rounded copy.
struct Weights {
  View current;
  Output parameter;
  Output master;

  Weights(const Context& ctx, In given, Maybe given_master, bool multi_precision, DenseTensor* out,
          DenseTensor* master_out) {
    const bool has_master = multi_precision && given_master;
    current = ctx.view(has_master ? *given_master : given);
    parameter = ctx.output_like(out, given);
    if (has_master) master = ctx.output_like(master_out, *given_master);
  }
};

View single(const Context& ctx, In tensor) { return ctx.view(tensor).reshaped({}); }

void sgd(const Context& ctx, In parameter, In rate, In gradient, Maybe master, bool multi_precision,
         DenseTensor* parameter_out, DenseTensor* master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(ctx, "w, g, rate => next = w - rate * g; next, next",
               {weights.current, ctx.view(gradient), single(ctx, rate)}, {weights.parameter, weights.master});
}

void momentum(const Context& ctx, In parameter, In gradient, In velocity, In rate, Maybe master, float mu,
              bool nesterov, const std::string& regularization, float coefficient, bool multi_precision, float rescale,
              DenseTensor* parameter_out, DenseTensor* velocity_out, DenseTensor* master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(ctx,
               "w, g, v, rate, mu, decay, rescale, nesterov => force = g * rescale + where(decay != 0, decay * w, 0);"
               "speed = v * mu + force; next = w - rate * where(nesterov != 0, force + speed * mu, speed);"
               "next, next, speed",
               {weights.current, ctx.view(gradient), ctx.view(velocity), single(ctx, rate), mu,
                regularization == "l2_decay" ? coefficient : 0.0, rescale, nesterov},
               {weights.parameter, weights.master, ctx.output_like(velocity_out, velocity)});
}

}  // namespace

void add_optimizer_kernels(Registry& registry) {
  registry.add<"sgd", sgd>(kFloats);
  registry.add<"momentum", momentum>(kFloats);
}

}  // namespace paddle_opencl::plugin
