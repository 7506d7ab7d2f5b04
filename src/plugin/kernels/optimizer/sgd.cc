// Optimizers that take only dense gradients, and the averaging of weights.

#include "compute/core/batching.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/optimizer/weights.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Batching;

void adamax(const Context& ctx, In parameter, In gradient, In rate, In first, In largest, In power, Maybe master,
            float beta1, float beta2, float epsilon, bool multi_precision, Out parameter_out, Out first_out,
            Out largest_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      Batching(ctx),
      "w, g, m, u, rate, p, b1, b2, epsilon => mean = b1 * m + (1 - b1) * g, top = larger(fabs(g), b2 * u + epsilon);"
      "next = w - rate / (1 - p) * (mean / top); next, next, mean, top",
      {weights.current, ctx.view(gradient), ctx.view(first), ctx.view(largest), single(ctx, rate), single(ctx, power),
       beta1, beta2, epsilon},
      {weights.parameter, weights.master, ctx.output_like(first_out, first), ctx.output_like(largest_out, largest)});
}

// `sum` is of the latest gradients of `count` batches, and `old` the one that this replaces.
void asgd(const Context& ctx, In parameter, In gradient, In rate, In sum, In old, In count, Maybe master,
          bool multi_precision, Out parameter_out, Out sum_out, Out old_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      Batching(ctx),
      "w, g, sum, old, rate, n => total = sum - old + g, next = w - rate / n * total; next, next, total, g",
      {weights.current, ctx.view(gradient), ctx.view(sum), ctx.view(old), single(ctx, rate), single(ctx, count)},
      {weights.parameter, weights.master, ctx.output_like(sum_out, sum), ctx.output_like(old_out, old)});
}

// In these two, Paddle keeps the powers for each weight.
void nadam(const Context& ctx, In parameter, In gradient, In rate, In decay_power, In power2, In product, In first,
           In second, Maybe master, float beta1, float beta2, float epsilon, float decay, bool multi_precision,
           Out parameter_out, Out decay_power_out, Out power2_out, Out product_out, Out first_out, Out second_out,
           Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      Batching(ctx),
      "w, g, m, v, q, p2, product, rate, b1, b2, epsilon, decay => fade = q * C(0.96), p = p2 * b2;"
      "mu = b1 * (1 - power(fade, decay) / 2), later = b1 * (1 - power(fade * C(0.96), decay) / 2), all = product * mu;"
      "mean = b1 * m + (1 - b1) * g, square_mean = b2 * v + (1 - b2) * g * g;"
      "next = w - rate * (later * mean / (1 - all * later) + (1 - mu) * g / (1 - all)) / (sqrt(square_mean / (1 - p)) "
      "+ epsilon);"
      "next, next, fade, p, all, mean, square_mean",
      {weights.current, ctx.view(gradient), ctx.view(first), ctx.view(second), ctx.view(decay_power), ctx.view(power2),
       ctx.view(product), single(ctx, rate), beta1, beta2, epsilon, decay},
      {weights.parameter, weights.master, ctx.output_like(decay_power_out, decay_power),
       ctx.output_like(power2_out, power2), ctx.output_like(product_out, product), ctx.output_like(first_out, first),
       ctx.output_like(second_out, second)});
}

void radam(const Context& ctx, In parameter, In gradient, In rate, In power1, In power2, In lag, In first, In second,
           Maybe master, float beta1, float beta2, float epsilon, bool multi_precision, Out parameter_out,
           Out power1_out, Out power2_out, Out lag_out, Out first_out, Out second_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  compute::map(
      Batching(ctx),
      "w, g, m, v, q1, q2, old, rate, b1, b2, epsilon => p1 = q1 * b1, p2 = q2 * b2;"
      "lag = divided(old * (b2 - p2) + p2, 1 - p2), limit = divided(C(2), 1 - b2) - 1, rho = limit - 2 * lag;"
      "mean = b1 * m + (1 - b1) * g, square_mean = b2 * v + (1 - b2) * g * g;"
      "trust = sqrt((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho) * (1 - p2)) / (sqrt(square_mean) "
      "+ epsilon);"
      "next = w - rate * mean / (1 - p1) * where(rho > 5, trust, 1); next, next, p1, p2, lag, mean, square_mean",
      {weights.current, ctx.view(gradient), ctx.view(first), ctx.view(second), ctx.view(power1), ctx.view(power2),
       ctx.view(lag), single(ctx, rate), beta1, beta2, epsilon},
      {weights.parameter, weights.master, ctx.output_like(power1_out, power1), ctx.output_like(power2_out, power2),
       ctx.output_like(lag_out, lag), ctx.output_like(first_out, first), ctx.output_like(second_out, second)});
}

// Each weight's step grows while its gradient keeps its sign.
void rprop(const Context& ctx, In parameter, In gradient, In previous, In steps, Maybe master, In limits, In factors,
           bool multi_precision, Out parameter_out, Out previous_out, Out steps_out, Out master_out) {
  const Weights weights(ctx, parameter, master, multi_precision, parameter_out, master_out);
  const auto end = [&](In pair, int i) { return ctx.view(pair).reshaped({2}).at(0, i); };
  compute::map(
      Batching(ctx),
      "w, g, previous, old, least, most, shrink, grow => turn = sign(g) * sign(previous), kept = where(turn < 0, 0, g);"
      "step = clip(old * where(turn > 0, grow, where(turn < 0, shrink, 1)), least, most), next = w - sign(kept) * step;"
      "next, next, kept, step",
      {weights.current, ctx.view(gradient), ctx.view(previous), ctx.view(steps), end(limits, 0), end(limits, 1),
       end(factors, 0), end(factors, 1)},
      {weights.parameter, weights.master, ctx.output_like(previous_out, previous), ctx.output_like(steps_out, steps)});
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
    compute::reduce(
        ctx,
        "w, g, rate, decay, trust, epsilon, rescale => size = SUM(w * w), length = SUM(square(g * rescale));"
        "rate * where((decay > 0) & (size > 0) & (length > 0), trust * sqrt(size) / (sqrt(length) + decay * sqrt(size) "
        "+ epsilon), 1)",
        {weights.current.flat(), gradient.flat(), single(ctx, rate_for(rates, i)), decays.at(i), trust, epsilon,
         rescale},
        compute::only_axis(0), {.per_row = {rate}});
    compute::map(ctx,
                 "w, g, v, rate, decay, mu, rescale => speed = v * mu + rate * (g * rescale + decay * w); w - speed, w "
                 "- speed, speed",
                 {weights.current, gradient, ctx.view(*velocities.at(i)), rate.at(0, 0), decays.at(i), mu, rescale},
                 {weights.parameter, weights.master, ctx.output_like(velocities_out.at(i), *velocities[i])});
  }
}

// The first sum spills into the second now and then, to keep its digits, and both into the third when the window is
// full.
void average_accumulates(const Context& ctx, In parameter, In sum1, In sum2, In sum3, In count, In old_count,
                         In updates, float share, int64_t longest, int64_t shortest, Out sum1_out, Out sum2_out,
                         Out sum3_out, Out count_out, Out old_count_out, Out updates_out) {
  constexpr int64_t kSpillsEvery = 16384;
  require(shortest <= longest, "min_average_window ({}) is above max_average_window ({})", shortest, longest);
  const Temporary events = ctx.temporary(DType::kInt32, {2});
  const auto counter = [&](Out out) { return ctx.output(out, DataType::INT64).reshaped({}); };
  compute::map(
      ctx,
      "count, old, updates, float share, longest, shortest, period => n = count + 1, all = updates + 1;"
      "full = (n >= shortest) & (n >= smaller(longest, CONVERT(T, CONVERT(float, all) * share)));"
      "where(full, 0, n), where(full, n, old), all, number(modulo(all, period) == 0), number(full)",
      {single(ctx, count), single(ctx, old_count), single(ctx, updates), share, longest, shortest, kSpillsEvery},
      {counter(count_out), counter(old_count_out), counter(updates_out), events.at(0, 0), events.at(0, 1)});
  compute::map(ctx,
               "w, a, b, c, spills, full => where((spills != 0) | (full != 0), 0, a + w),"
               "where(full != 0, 0, where(spills != 0, a + w + b, b)), where(full != 0, a + w + b, c)",
               {ctx.view(parameter), ctx.view(sum1), ctx.view(sum2), ctx.view(sum3), events.at(0, 0), events.at(0, 1)},
               {ctx.output_like(sum1_out, sum1), ctx.output_like(sum2_out, sum2), ctx.output_like(sum3_out, sum3)});
}

const KernelGroup kSgdKernels([](Registry& registry) {
  registry.add<"adamax", adamax>(kFloats);
  registry.add<"asgd", asgd>(kFloats);
  registry.add<"nadam", nadam>(kFloats);
  registry.add<"radam", radam>(kFloats);
  registry.add<"rprop", rprop>(kFloats);
  registry.add<"lars_momentum", lars_momentum>(kFloats);
  registry.add<"average_accumulates", average_accumulates>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
