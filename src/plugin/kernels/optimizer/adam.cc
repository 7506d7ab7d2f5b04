// Adam and its relatives.

#include "compute/map/map.h"
#include "compute/optimizer/adam.formula.h"
#include "compute/reduce/reduce.h"
#include "plugin/capture/capture.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/optimizer/weights.h"

namespace paddle_opencl::plugin {
namespace {

// Paddle may keep the powers of Adam's betas on the host, where no replay could advance them.
Operand power_of_beta(const Context& ctx, In power) {
  if (ctx.capture() != nullptr && !on_device(power)) ctx.capture()->interrupt("state that is kept on the host");
  return on_device(power) ? Operand(single(ctx, power)) : Operand(read_doubles(ctx, power).at(0));
}

// Whether loss scaling skips this step. A flag on the device is not waited for.
struct Skip {
  Operand flag = 0;
  bool known_to_skip = false;

  Skip(const Context& ctx, Maybe given) {
    if (!given) return;
    known_to_skip = !on_device(*given) && read_scalars(ctx, *given).at(0).to<bool>();
    flag = on_device(*given) ? Operand(single(ctx, *given)) : Operand(known_to_skip);
  }
};

// A power that depends on a flag on the device moves there.
void advance_power(const Context& ctx, In power, double beta, const Skip& skip, Out out) {
  if (on_device(power) || skip.flag.is_tensor()) {
    const Operand old = power_of_beta(ctx, power);
    const View to = *ctx.output_like(out, power);
    compute::map(compute::Batching(ctx), "power, beta, skip => where(skip != 0, power, power * beta)",
                 {old, beta, skip.flag}, {to}, math_type(to.dtype));
    return;
  }
  if (skip.known_to_skip) beta = 1;
  const double old = read_doubles(ctx, power).at(0);
  out->Resize(power.dims());
  if (power.dtype() == DataType::FLOAT64) {
    *ctx.paddle().HostAlloc<double>(out) = old * beta;
  } else {
    *ctx.paddle().HostAlloc<float>(out) = static_cast<float>(old) * static_cast<float>(beta);  // as on the device
  }
}

// `lazy` concerns only row-sparse gradients.
void adamw(const Context& ctx, In parameter, In gradient, In rate, In first, In second, Maybe second_max, In power1,
           In power2, Maybe master, Maybe skip, const Scalar& beta1, const Scalar& beta2, const Scalar& epsilon,
           float rate_ratio, float decay, bool with_decay, bool /*lazy*/, int64_t /*rows_for_threads*/,
           bool multi_precision, bool shared_powers, bool amsgrad, Out parameter_out, Out first_out, Out second_out,
           Out second_max_out, Out power1_out, Out power2_out, Out master_out) {
  require(!amsgrad || second_max.is_initialized(), "amsgrad needs the largest second moment");
  const Skip skipped(ctx, skip);
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::adamw{.weight = weights.current,
                               .grad = ctx.view(gradient),
                               .m = ctx.view(first),
                               .v = ctx.view(second),
                               .v_max = amsgrad ? Operand(ctx.view(*second_max)) : Operand(0.0),
                               .lr = single(ctx, rate),
                               .lr_ratio = rate_ratio,
                               .weight_decay = with_decay ? decay : 0,
                               .beta1 = beta1.to<double>(),
                               .beta2 = beta2.to<double>(),
                               .beta1_pow = power_of_beta(ctx, power1),
                               .beta2_pow = power_of_beta(ctx, power2),
                               .epsilon = epsilon.to<double>(),
                               .skip = skipped.flag},
               {.weight = weights.parameter,
                .master = weights.master,
                .m = ctx.output_like(first_out, first),
                .v = ctx.output_like(second_out, second),
                .v_max = amsgrad ? ctx.output_like(second_max_out, *second_max) : std::nullopt});
  if (shared_powers) return;
  advance_power(ctx, power1, beta1.to<double>(), skipped, power1_out);
  advance_power(ctx, power2, beta2.to<double>(), skipped, power2_out);
}

void adam(const Context& ctx, In parameter, In gradient, In rate, In first, In second, Maybe second_max, In power1,
          In power2, Maybe master, Maybe skip, const Scalar& beta1, const Scalar& beta2, const Scalar& epsilon,
          bool lazy, int64_t rows_for_threads, bool multi_precision, bool shared_powers, bool amsgrad,
          Out parameter_out, Out first_out, Out second_out, Out second_max_out, Out power1_out, Out power2_out,
          Out master_out) {
  adamw(ctx, parameter, gradient, rate, first, second, second_max, power1, power2, master, skip, beta1, beta2, epsilon,
        1, 0, false, lazy, rows_for_threads, multi_precision, shared_powers, amsgrad, parameter_out, first_out,
        second_out, second_max_out, power1_out, power2_out, master_out);
}

// Adam's step with decay, scaled for each tensor to the size of its weights.
void lamb(const Context& ctx, In parameter, In gradient, In rate, In first, In second, In power1, In power2,
          Maybe master, Maybe skip, float decay, float beta1, float beta2, float epsilon, bool always_adapt,
          bool multi_precision, Out parameter_out, Out first_out, Out second_out, Out power1_out, Out power2_out,
          Out master_out) {
  const Skip skipped(ctx, skip);
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  const Temporary step = ctx.temporary(math_type(weights.current.dtype), weights.current.shape);
  compute::map(compute::Batching(ctx),
               formulas::lamb_update{.weight = weights.current,
                                     .grad = ctx.view(gradient),
                                     .m = ctx.view(first),
                                     .v = ctx.view(second),
                                     .weight_decay = decay,
                                     .beta1 = beta1,
                                     .beta2 = beta2,
                                     .beta1_pow = power_of_beta(ctx, power1),
                                     .beta2_pow = power_of_beta(ctx, power2),
                                     .epsilon = epsilon,
                                     .skip = skipped.flag},
               {.update = step, .m = ctx.output_like(first_out, first), .v = ctx.output_like(second_out, second)});
  compute::reduce(
      ctx,
      formulas::lamb_step{
          .weight = weights.current, .update = step, .lr = single(ctx, rate), .adapts = decay > 0 || always_adapt},
      compute::axes_from(0, step.rank()), {.weight = weights.parameter, .master = weights.master});
  advance_power(ctx, power1, beta1, skipped, power1_out);
  advance_power(ctx, power2, beta2, skipped, power2_out);
}

void adamax(const Context& ctx, In parameter, In gradient, In rate, In first, In largest, In power, Maybe master,
            float beta1, float beta2, float epsilon, bool multi_precision, Out parameter_out, Out first_out,
            Out largest_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::adamax{.weight = weights.current,
                                .grad = ctx.view(gradient),
                                .m = ctx.view(first),
                                .u = ctx.view(largest),
                                .lr = single(ctx, rate),
                                .beta1_pow = single(ctx, power),
                                .beta1 = beta1,
                                .beta2 = beta2,
                                .epsilon = epsilon},
               {.weight = weights.parameter,
                .master = weights.master,
                .m = ctx.output_like(first_out, first),
                .u = ctx.output_like(largest_out, largest)});
}

// In these two, Paddle keeps the powers for each weight.
void nadam(const Context& ctx, In parameter, In gradient, In rate, In decay_power, In power2, In product, In first,
           In second, Maybe master, float beta1, float beta2, float epsilon, float decay, bool multi_precision,
           Out parameter_out, Out decay_power_out, Out power2_out, Out product_out, Out first_out, Out second_out,
           Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::nadam{.weight = weights.current,
                               .grad = ctx.view(gradient),
                               .m = ctx.view(first),
                               .v = ctx.view(second),
                               .schedule = ctx.view(decay_power),
                               .beta2_pow = ctx.view(power2),
                               .mu_product = ctx.view(product),
                               .lr = single(ctx, rate),
                               .beta1 = beta1,
                               .beta2 = beta2,
                               .epsilon = epsilon,
                               .momentum_decay = decay},
               {.weight = weights.parameter,
                .master = weights.master,
                .schedule = ctx.output_like(decay_power_out, decay_power),
                .beta2_pow = ctx.output_like(power2_out, power2),
                .mu_product = ctx.output_like(product_out, product),
                .m = ctx.output_like(first_out, first),
                .v = ctx.output_like(second_out, second)});
}

void radam(const Context& ctx, In parameter, In gradient, In rate, In power1, In power2, In lag, In first, In second,
           Maybe master, float beta1, float beta2, float epsilon, bool multi_precision, Out parameter_out,
           Out power1_out, Out power2_out, Out lag_out, Out first_out, Out second_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(compute::Batching(ctx),
               formulas::radam{.weight = weights.current,
                               .grad = ctx.view(gradient),
                               .m = ctx.view(first),
                               .v = ctx.view(second),
                               .beta1_pow = ctx.view(power1),
                               .beta2_pow = ctx.view(power2),
                               .lag = ctx.view(lag),
                               .lr = single(ctx, rate),
                               .beta1 = beta1,
                               .beta2 = beta2,
                               .epsilon = epsilon},
               {.weight = weights.parameter,
                .master = weights.master,
                .beta1_pow = ctx.output_like(power1_out, power1),
                .beta2_pow = ctx.output_like(power2_out, power2),
                .lag = ctx.output_like(lag_out, lag),
                .m = ctx.output_like(first_out, first),
                .v = ctx.output_like(second_out, second)});
}

void merged_adam(const Context& ctx, Ins parameters, Ins gradients, Ins rates, Ins firsts, Ins seconds,
                 MaybeIns second_maxes, Ins powers1, Ins powers2, MaybeIns masters, const Scalar& beta1,
                 const Scalar& beta2, const Scalar& epsilon, bool multi_precision, bool shared_powers, bool amsgrad,
                 Outs parameters_out, Outs firsts_out, Outs seconds_out, Outs second_maxes_out, Outs powers1_out,
                 Outs powers2_out, Outs masters_out) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    adam(ctx, *parameters[i], *gradients.at(i), rate_for(rates, i), *firsts.at(i), *seconds.at(i), nth(second_maxes, i),
         *powers1.at(i), *powers2.at(i), nth(masters, i), paddle::none, beta1, beta2, epsilon, false, 0,
         multi_precision, shared_powers, amsgrad, parameters_out.at(i), firsts_out.at(i), seconds_out.at(i),
         nth(second_maxes_out, i), nth(powers1_out, i), nth(powers2_out, i), nth(masters_out, i));
  }
}

void sparse_adam(const Context& ctx, In parameter, RowSparse gradient, In rate, In first, In second, Maybe second_max,
                 In power1, In power2, Maybe master, Maybe skip, const Scalar& beta1, const Scalar& beta2,
                 const Scalar& epsilon, bool lazy, int64_t rows_for_threads, bool multi_precision, bool shared_powers,
                 bool amsgrad, Out parameter_out, Out first_out, Out second_out, Out second_max_out, Out power1_out,
                 Out power2_out, Out master_out) {
  RowUpdate rows(ctx, gradient, parameter, lazy);
  adam(ctx, rows.of(parameter), rows.gradient(), rate, rows.of(first), rows.of(second), rows.of(second_max), power1,
       power2, rows.of(master), skip, beta1, beta2, epsilon, lazy, rows_for_threads, multi_precision, shared_powers,
       amsgrad, rows.into(parameter_out, parameter), rows.into(first_out, first), rows.into(second_out, second),
       rows.into(second_max_out, second_max), power1_out, power2_out, rows.into(master_out, master));
  rows.finish();
}

const KernelGroup kAdamKernels([](Registry& registry) {
  const KernelOptions adams{.host_inputs = {6, 7, 9}, .host_outputs = {4, 5}};
  const KernelOptions lambs{.host_inputs = {5, 6, 8}, .host_outputs = {3, 4}};
  registry.add<"adam", adam>(kFloats, adams);
  registry.add<"adamw", adamw>(kFloats, adams);
  registry.add<"merged_adam", merged_adam>(kFloats, {.host_inputs = {6, 7}, .host_outputs = {4, 5}});
  registry.add<"lamb", lamb>(kFloats, lambs);
  registry.add<"adamax", adamax>(kFloats);
  registry.add<"nadam", nadam>(kFloats);
  registry.add<"radam", radam>(kFloats);
  registry.add<"adam_dense_param_sparse_grad", sparse_adam>(kFloats, adams);
  registry.add<"lamb_sr", OnEveryRow<lamb>::run>(kFloats, lambs);
});

}  // namespace
}  // namespace paddle_opencl::plugin
