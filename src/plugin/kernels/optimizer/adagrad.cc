// Optimizers that divide by the root of past squared gradients.

#include "compute/map/map.h"
#include "compute/optimizer/adagrad.formula.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/optimizer/weights.h"

namespace paddle_opencl::plugin {
namespace {

void adagrad(const Context& ctx, In parameter, In gradient, In squares, In rate, Maybe master, float epsilon,
             bool multi_precision, Out parameter_out, Out squares_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      compute::Batching(ctx),
      formulas::adagrad{.weight = weights.current,
                        .grad = ctx.view(gradient),
                        .squares = ctx.view(squares),
                        .lr = single(ctx, rate),
                        .epsilon = epsilon},
      {.weight = weights.parameter, .master = weights.master, .squares = ctx.output_like(squares_out, squares)});
}

void adadelta(const Context& ctx, In parameter, In gradient, In squares, In updates, In rate, Maybe master, float rho,
              float epsilon, bool multi_precision, Out parameter_out, Out squares_out, Out updates_out,
              Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::adadelta{.weight = weights.current,
                                  .grad = ctx.view(gradient),
                                  .grad_square = ctx.view(squares),
                                  .update_square = ctx.view(updates),
                                  .lr = single(ctx, rate),
                                  .rho = rho,
                                  .epsilon = epsilon},
               {.weight = weights.parameter,
                .master = weights.master,
                .grad_square = ctx.output_like(squares_out, squares),
                .update_square = ctx.output_like(updates_out, updates)});
}

void rmsprop(const Context& ctx, In parameter, In squares, In gradient, In velocity, In rate, Maybe means, Maybe master,
             float epsilon, float rho, float mu, bool centered, bool multi_precision, Out parameter_out,
             Out velocity_out, Out squares_out, Out means_out, Out master_out) {
  require(!centered || means.is_initialized(), "a centered update needs the mean gradient");
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::rmsprop{.weight = weights.current,
                                 .grad = ctx.view(gradient),
                                 .mean_square = ctx.view(squares),
                                 .velocity = ctx.view(velocity),
                                 .mean_grad = centered ? Operand(ctx.view(*means)) : Operand(0.0),
                                 .lr = single(ctx, rate),
                                 .rho = rho,
                                 .mu = mu,
                                 .epsilon = epsilon,
                                 .centered = centered},
               {.weight = weights.parameter,
                .master = weights.master,
                .velocity = ctx.output_like(velocity_out, velocity),
                .mean_square = ctx.output_like(squares_out, squares),
                .mean_grad = centered ? ctx.output_like(means_out, *means) : std::nullopt});
}

void sparse_adagrad(const Context& ctx, In parameter, RowSparse gradient, In squares, In rate, Maybe master,
                    float epsilon, bool multi_precision, Out parameter_out, Out squares_out, Out master_out) {
  RowUpdate rows(ctx, gradient, parameter, true);
  adagrad(ctx, rows.of(parameter), rows.gradient(), rows.of(squares), rate, rows.of(master), epsilon, multi_precision,
          rows.into(parameter_out, parameter), rows.into(squares_out, squares), rows.into(master_out, master));
  rows.finish();
}

void sparse_rmsprop(const Context& ctx, In parameter, In squares, RowSparse gradient, In velocity, In rate, Maybe means,
                    Maybe master, float epsilon, float rho, float mu, bool centered, bool multi_precision,
                    Out parameter_out, Out velocity_out, Out squares_out, Out means_out, Out master_out) {
  rmsprop(ctx, parameter, squares, RowUpdate(ctx, gradient, parameter, false).gradient(), velocity, rate, means, master,
          epsilon, rho, mu, centered, multi_precision, parameter_out, velocity_out, squares_out, means_out, master_out);
}

const KernelGroup kAdagradKernels([](Registry& registry) {
  registry.add<"adagrad", adagrad>(kFloats);
  registry.add<"adadelta", adadelta>(kFloats);
  registry.add<"rmsprop", rmsprop>(kFloats);
  registry.add<"adagrad_dense_param_sparse_grad", sparse_adagrad>(kFloats);
  registry.add<"rmsprop_dense_param_sparse_grad", sparse_rmsprop>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
