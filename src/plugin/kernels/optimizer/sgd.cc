// Gradient descent and its relatives.

#include "compute/map/map.h"
#include "compute/optimizer/sgd.formula.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/optimizer/weights.h"

namespace paddle_opencl::plugin {
namespace {

void sgd(const Context& ctx, In parameter, In rate, In gradient, Maybe master, bool multi_precision, Out parameter_out,
         Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::sgd{.weight = weights.current, .grad = ctx.view(gradient), .lr = single(ctx, rate)},
               {.weight = weights.parameter, .master = weights.master});
}

void momentum(const Context& ctx, In parameter, In gradient, In velocity, In rate, Maybe master, float mu,
              bool nesterov, Text regularization, float coefficient, bool multi_precision, float rescale,
              Out parameter_out, Out velocity_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      compute::Batching(ctx),
      formulas::momentum{.weight = weights.current,
                         .grad = ctx.view(gradient),
                         .velocity = ctx.view(velocity),
                         .lr = single(ctx, rate),
                         .mu = mu,
                         .weight_decay = regularization == "l2_decay" ? coefficient : 0.0,
                         .grad_scale = rescale,
                         .nesterov = nesterov},
      {.weight = weights.parameter, .master = weights.master, .velocity = ctx.output_like(velocity_out, velocity)});
}

// Momentum, with each tensor's rate scaled to the size of its weights.
void lars_momentum(const Context& ctx, Ins parameters, Ins velocities, Ins rates, Ins gradients, MaybeIns masters,
                   Floats decays, float mu, float trust, float epsilon, bool multi_precision, float rescale,
                   Outs parameters_out, Outs velocities_out, Outs masters_out) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Weights weights(ctx, *parameters[i], nth(masters, i), multi_precision, parameters_out.at(i),
                          nth(masters_out, i));
    const Temporary rate = ctx.temporary(math_type(weights.current.dtype), {1});
    const View gradient = ctx.view(*gradients.at(i));
    compute::reduce(ctx,
                    formulas::lars_rate{.weight = weights.current.flat(),
                                        .grad = gradient.flat(),
                                        .lr = single(ctx, rate_for(rates, i)),
                                        .weight_decay = decays.at(i),
                                        .trust = trust,
                                        .epsilon = epsilon,
                                        .grad_scale = rescale},
                    compute::only_axis(0), {.lr = rate});
    compute::map(ctx,
                 formulas::lars_momentum{.weight = weights.current,
                                         .grad = gradient,
                                         .velocity = ctx.view(*velocities.at(i)),
                                         .lr = rate.at(0, 0),
                                         .weight_decay = decays.at(i),
                                         .mu = mu,
                                         .grad_scale = rescale},
                 {.weight = weights.parameter,
                  .master = weights.master,
                  .velocity = ctx.output_like(velocities_out.at(i), *velocities[i])});
  }
}

void asgd(const Context& ctx, In parameter, In gradient, In rate, In sum, In old, In count, Maybe master,
          bool multi_precision, Out parameter_out, Out sum_out, Out old_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::asgd{.weight = weights.current,
                              .grad = ctx.view(gradient),
                              .sum = ctx.view(sum),
                              .replaced = ctx.view(old),
                              .lr = single(ctx, rate),
                              .batches = single(ctx, count)},
               {.weight = weights.parameter,
                .master = weights.master,
                .sum = ctx.output_like(sum_out, sum),
                .replaced = ctx.output_like(old_out, old)});
}

void rprop(const Context& ctx, In parameter, In gradient, In previous, In steps, Maybe master, In limits, In factors,
           bool multi_precision, Out parameter_out, Out previous_out, Out steps_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  const auto end = [&](In pair, int i) { return ctx.view(pair).reshaped({2}).at(0, i); };
  compute::map(compute::Batching(ctx),
               formulas::rprop{.weight = weights.current,
                               .grad = ctx.view(gradient),
                               .previous = ctx.view(previous),
                               .step = ctx.view(steps),
                               .min_step = end(limits, 0),
                               .max_step = end(limits, 1),
                               .eta_minus = end(factors, 0),
                               .eta_plus = end(factors, 1)},
               {.weight = weights.parameter,
                .master = weights.master,
                .previous = ctx.output_like(previous_out, previous),
                .step = ctx.output_like(steps_out, steps)});
}

void merged_momentum(const Context& ctx, Ins parameters, Ins gradients, Ins velocities, Ins rates, MaybeIns masters,
                     float mu, bool nesterov, const std::vector<std::string>& regularizations, Floats coefficients,
                     bool multi_precision, float rescale, Outs parameters_out, Outs velocities_out, Outs masters_out) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool decays = i < regularizations.size();
    momentum(ctx, *parameters[i], *gradients.at(i), *velocities.at(i), rate_for(rates, i), nth(masters, i), mu,
             nesterov, decays ? regularizations[i] : "", decays ? coefficients.at(i) : 0, multi_precision, rescale,
             parameters_out.at(i), velocities_out.at(i), nth(masters_out, i));
  }
}

void sparse_sgd(const Context& ctx, In parameter, In rate, RowSparse gradient, Maybe master, bool multi_precision,
                Out parameter_out, Out master_out) {
  RowUpdate rows(ctx, gradient, parameter, true);
  sgd(ctx, rows.of(parameter), rate, rows.gradient(), rows.of(master), multi_precision,
      rows.into(parameter_out, parameter), rows.into(master_out, master));
  rows.finish();
}

const KernelGroup kSgdKernels([](Registry& registry) {
  registry.add<"sgd", sgd>(kFloats);
  registry.add<"momentum", momentum>(kFloats);
  registry.add<"merged_momentum", merged_momentum>(kFloats);
  registry.add<"lars_momentum", lars_momentum>(kFloats);
  registry.add<"asgd", asgd>(kFloats);
  registry.add<"rprop", rprop>(kFloats);
  registry.add<"sgd_dense_param_sparse_grad", sparse_sgd>(kFloats);
  registry.add<"momentum_dense_param_sparse_grad", OnEveryRow<momentum>::run>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
