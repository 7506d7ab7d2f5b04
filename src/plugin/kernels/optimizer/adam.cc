#include "compute/core/batching.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plugin/capture.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/optimizer/weights.h"
#include "plugin/kernels/sparse/selected_rows.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Batching;

void sgd(const Context& ctx, In parameter, In rate, In gradient, Maybe master, bool multi_precision, Out parameter_out,
         Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(Batching(ctx), "w, g, rate => next = w - rate * g; next, next",
               {weights.current, ctx.view(gradient), single(ctx, rate)}, {weights.parameter, weights.master});
}

void momentum(const Context& ctx, In parameter, In gradient, In velocity, In rate, Maybe master, float mu,
              bool nesterov, Text regularization, float coefficient, bool multi_precision, float rescale,
              Out parameter_out, Out velocity_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(Batching(ctx),
               "w, g, v, rate, mu, decay, rescale, nesterov => force = g * rescale + where(decay != 0, decay * w, 0);"
               "speed = v * mu + force; next = w - rate * where(nesterov != 0, force + speed * mu, speed);"
               "next, next, speed",
               {weights.current, ctx.view(gradient), ctx.view(velocity), single(ctx, rate), mu,
                regularization == "l2_decay" ? coefficient : 0.0, rescale, nesterov},
               {weights.parameter, weights.master, ctx.output_like(velocity_out, velocity)});
}

void adagrad(const Context& ctx, In parameter, In gradient, In squares, In rate, Maybe master, float epsilon,
             bool multi_precision, Out parameter_out, Out squares_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      Batching(ctx),
      "w, g, s, rate, epsilon => total = s + g * g; next = w - rate * g / (sqrt(total) + epsilon); next, next, total",
      {weights.current, ctx.view(gradient), ctx.view(squares), single(ctx, rate), epsilon},
      {weights.parameter, weights.master, ctx.output_like(squares_out, squares)});
}

void adadelta(const Context& ctx, In parameter, In gradient, In squares, In updates, In rate, Maybe master, float rho,
              float epsilon, bool multi_precision, Out parameter_out, Out squares_out, Out updates_out,
              Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      Batching(ctx),
      "w, g, s, u, rate, rho, epsilon => mean = rho * s + (1 - rho) * g * g;"
      "step = g * sqrt((u + epsilon) / (mean + epsilon)); next = w - rate * step;"
      "next, next, mean, rho * u + (1 - rho) * step * step",
      {weights.current, ctx.view(gradient), ctx.view(squares), ctx.view(updates), single(ctx, rate), rho, epsilon},
      {weights.parameter, weights.master, ctx.output_like(squares_out, squares),
       ctx.output_like(updates_out, updates)});
}

void rmsprop(const Context& ctx, In parameter, In squares, In gradient, In velocity, In rate, Maybe means, Maybe master,
             float epsilon, float rho, float mu, bool centered, bool multi_precision, Out parameter_out,
             Out velocity_out, Out squares_out, Out means_out, Out master_out) {
  require(!centered || means.is_initialized(), "a centered update needs the mean gradient");
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      Batching(ctx),
      "w, g, s, v, m, rate, rho, mu, epsilon, centered => power = rho * s + (1 - rho) * g * g;"
      "mean = where(centered != 0, rho * m + (1 - rho) * g, 0);"
      "speed = mu * v + rate * g / sqrt(power - mean * mean + epsilon); w - speed, w - speed, speed, power, mean",
      {weights.current, ctx.view(gradient), ctx.view(squares), ctx.view(velocity),
       centered ? Operand(ctx.view(*means)) : Operand(0.0), single(ctx, rate), rho, mu, epsilon, centered},
      {weights.parameter, weights.master, ctx.output_like(velocity_out, velocity),
       ctx.output_like(squares_out, squares), centered ? ctx.output_like(means_out, *means) : std::nullopt});
}

// Paddle may keep the powers of Adam's betas on the host, where no replay could advance them.
Operand power_of_beta(const Context& ctx, In power) {
  if (ctx.capture() != nullptr && !on_device(power)) ctx.capture()->interrupt("state that is kept on the host");
  return on_device(power) ? Operand(single(ctx, power)) : Operand(read_doubles(ctx, power).at(0));
}

// Whether loss scaling skips this step. A flag on the device is not waited for.
struct Skip {
  Operand flag = 0;

  Skip(const Context& ctx, Maybe given) {
    if (given) flag = on_device(*given) ? Operand(single(ctx, *given)) : read_scalars(ctx, *given).at(0).to<bool>();
  }
};

// A power that depends on a flag on the device moves there.
void advance_power(const Context& ctx, In power, double beta, const Skip& skip, Out out) {
  if (on_device(power) || skip.flag.is_tensor()) {
    const Operand old = power_of_beta(ctx, power);
    const View to = *ctx.output_like(out, power);
    compute::map(Batching(ctx), "power, beta, skip => where(skip != 0, power, power * beta)", {old, beta, skip.flag},
                 {to}, math_type(to.dtype));
    return;
  }
  if (skip.flag.view.offset != 0) beta = 1;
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
  compute::map(
      Batching(ctx),
      "w, g, m, v, top, rate, ratio, decay, b1, b2, p1, p2, epsilon, skip => step = rate * ratio;"
      "mean = b1 * m + (1 - b1) * g, power = b2 * v + (1 - b2) * g * g, most = larger(power, top);"
      "root = sqrt(1 - p2);"
      "next = w - w * step * decay - step * root / (1 - p1) * mean / (sqrt(most) + epsilon * root);"
      "stays = skip != 0, kept = where(stays, w, next);"
      "kept, kept, where(stays, m, mean), where(stays, v, power), where(stays, top, most)",
      {weights.current, ctx.view(gradient), ctx.view(first), ctx.view(second),
       amsgrad ? Operand(ctx.view(*second_max)) : Operand(0.0), single(ctx, rate), rate_ratio, with_decay ? decay : 0,
       beta1.to<double>(), beta2.to<double>(), power_of_beta(ctx, power1), power_of_beta(ctx, power2),
       epsilon.to<double>(), skipped.flag},
      {weights.parameter, weights.master, ctx.output_like(first_out, first), ctx.output_like(second_out, second),
       amsgrad ? ctx.output_like(second_max_out, *second_max) : std::nullopt});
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
  compute::map(Batching(ctx),
               "w, g, m, v, decay, b1, b2, p1, p2, epsilon, skip =>"
               "mean = b1 * m + (1 - b1) * g, power = b2 * v + (1 - b2) * g * g;"
               "step = mean / (1 - p1) / (sqrt(power / (1 - p2)) + epsilon) + decay * w, stays = skip != 0;"
               "where(stays, 0, step), where(stays, m, mean), where(stays, v, power)",
               {weights.current, ctx.view(gradient), ctx.view(first), ctx.view(second), decay, beta1, beta2,
                power_of_beta(ctx, power1), power_of_beta(ctx, power2), epsilon, skipped.flag},
               {step, ctx.output_like(first_out, first), ctx.output_like(second_out, second)});
  compute::reduce(ctx,
                  "w, step, rate, adapts => size = SUM(w * w), length = SUM(step * step);"
                  "trust = where((adapts != 0) & (size > 0) & (length > 0), sqrt(size) / sqrt(length), 1);"
                  "w - rate * trust * step, w - rate * trust * step",
                  {weights.current, step, single(ctx, rate), decay > 0 || always_adapt},
                  compute::axes_from(0, step.rank()), {.per_element = {weights.parameter, weights.master}});
  advance_power(ctx, power1, beta1, skipped, power1_out);
  advance_power(ctx, power2, beta2, skipped, power2_out);
}

// With a row-sparse gradient, SGD, Adagrad and lazy Adam touch only its rows. The others' state decays in every row.

void sparse_sgd(const Context& ctx, In parameter, In rate, RowSparse gradient, Maybe master, bool multi_precision,
                Out parameter_out, Out master_out) {
  RowUpdate rows(ctx, gradient, parameter, true);
  sgd(ctx, rows.of(parameter), rate, rows.gradient(), rows.of(master), multi_precision,
      rows.into(parameter_out, parameter), rows.into(master_out, master));
  rows.finish();
}

void sparse_adagrad(const Context& ctx, In parameter, RowSparse gradient, In squares, In rate, Maybe master,
                    float epsilon, bool multi_precision, Out parameter_out, Out squares_out, Out master_out) {
  RowUpdate rows(ctx, gradient, parameter, true);
  adagrad(ctx, rows.of(parameter), rows.gradient(), rows.of(squares), rate, rows.of(master), epsilon, multi_precision,
          rows.into(parameter_out, parameter), rows.into(squares_out, squares), rows.into(master_out, master));
  rows.finish();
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

// The kernel for a row-sparse gradient of a dense optimizer that changes every row.
template <auto Dense, class Signature = std::remove_pointer_t<decltype(Dense)>>
struct OnEveryRow;
template <auto Dense, class... After>
struct OnEveryRow<Dense, void(const Context&, In, In, After...)> {
  static void run(const Context& ctx, In parameter, RowSparse gradient, After... after) {
    Dense(ctx, parameter, RowUpdate(ctx, gradient, parameter, false).gradient(), after...);
  }
};

void sparse_rmsprop(const Context& ctx, In parameter, In squares, RowSparse gradient, In velocity, In rate, Maybe means,
                    Maybe master, float epsilon, float rho, float mu, bool centered, bool multi_precision,
                    Out parameter_out, Out velocity_out, Out squares_out, Out means_out, Out master_out) {
  rmsprop(ctx, parameter, squares, RowUpdate(ctx, gradient, parameter, false).gradient(), velocity, rate, means, master,
          epsilon, rho, mu, centered, multi_precision, parameter_out, velocity_out, squares_out, means_out, master_out);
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

const KernelGroup kAdamKernels([](Registry& registry) {
  const KernelOptions adams{.host_inputs = {6, 7, 9}, .host_outputs = {4, 5}};
  const KernelOptions lambs{.host_inputs = {5, 6, 8}, .host_outputs = {3, 4}};
  registry.add<"sgd", sgd>(kFloats);
  registry.add<"momentum", momentum>(kFloats);
  registry.add<"merged_momentum", merged_momentum>(kFloats);
  registry.add<"adagrad", adagrad>(kFloats);
  registry.add<"adadelta", adadelta>(kFloats);
  registry.add<"rmsprop", rmsprop>(kFloats);
  registry.add<"adam", adam>(kFloats, adams);
  registry.add<"adamw", adamw>(kFloats, adams);
  registry.add<"lamb", lamb>(kFloats, lambs);
  registry.add<"merged_adam", merged_adam>(kFloats, {.host_inputs = {6, 7}, .host_outputs = {4, 5}});

  registry.add<"sgd_dense_param_sparse_grad", sparse_sgd>(kFloats);
  registry.add<"adagrad_dense_param_sparse_grad", sparse_adagrad>(kFloats);
  registry.add<"momentum_dense_param_sparse_grad", OnEveryRow<momentum>::run>(kFloats);
  registry.add<"rmsprop_dense_param_sparse_grad", sparse_rmsprop>(kFloats);
  registry.add<"adam_dense_param_sparse_grad", sparse_adam>(kFloats, adams);
  registry.add<"lamb_sr", OnEveryRow<lamb>::run>(kFloats, lambs);
});

}  // namespace
}  // namespace paddle_opencl::plugin
