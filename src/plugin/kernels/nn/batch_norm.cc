#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "plugin/core/kernel_group.h"
#include "plugin/distributed/communicator.h"
#include "plugin/kernels/nn/images.h"
#include "plugin/kernels/nn/norm_tensors.h"

namespace paddle_opencl::plugin {
namespace {

NormTensors by_channel(const Context& ctx, In x, Text format) {
  require(x.dims().size() >= 2, "needs a batch and a channel axis, but got shape {}", shape_of(x));
  return {ctx, channels_first(ctx.view(x), format), ~compute::only_axis(1), compute::only_axis(1)};
}

// All ranks, if there are several.
std::optional<compute::Peers> peers(const Context& ctx) {
  Communicator* world = Communicator::for_kernels();
  if (world == nullptr) return std::nullopt;
  return compute::Peers{world->size(), [&ctx, world](const View& mine, const View& all) {
                          world->all_gather(ctx.stream(), region_of(ctx, mine), region_of(ctx, all));
                        }};
}

// One value has no spread. batch_norm passes it through, and sync_batch_norm takes it as any other batch.
template <bool Shared>
bool has_statistics(const View& x, compute::AxisSet axes) {
  return compute::row_length(x.shape, axes) > (Shared ? 0 : 1);
}

template <bool Shared>
void batch_norm(const Context& ctx, In x, In mean, In variance, Maybe scale, Maybe bias, bool is_test, float momentum,
                float epsilon, Text format, bool use_global_stats, bool trainable_statistics, Out out, Out mean_out,
                Out variance_out, Out saved_mean, Out saved_inverse_deviation, Out reserve) {
  const NormTensors shaped = by_channel(ctx, x, format);
  const compute::Norm norm = shaped.norm(scale, bias, epsilon);
  const View y = channels_first(ctx.output(out, x.dtype()), format);
  const compute::Moments running{.mean = shaped.statistic(mean), .variance = shaped.statistic(variance)};
  const compute::Moments updated{.mean = shaped.new_statistic(mean_out, mean.dtype()),
                                 .variance = shaped.new_statistic(variance_out, variance.dtype())};
  const compute::BatchStatistics batch{
      .mean = shaped.new_statistic(saved_mean, wide_type(x.dtype())),
      .inverse_deviation = shaped.new_statistic(saved_inverse_deviation, wide_type(x.dtype()))};
  if (reserve != nullptr) ctx.output(reserve, DataType::UINT8, {0});

  const bool frozen = use_global_stats || (is_test && !trainable_statistics);
  if (const auto others = Shared && !frozen ? peers(ctx) : std::nullopt) {
    compute::shared_batch_norm(ctx, *others, norm, running, momentum, y, updated, batch);
    return;
  }
  if (Shared && frozen) {  // its gradient is not given the running statistics
    compute::copy(ctx, running.mean, batch.mean);
    compute::copy(ctx, running.variance, batch.inverse_deviation);
  }
  if (!frozen && has_statistics<Shared>(y, norm.axes)) {
    compute::batch_norm(ctx, norm, running, momentum, y, updated, batch);
    return;
  }
  compute::copy(ctx, running.mean, updated.mean);
  compute::copy(ctx, running.variance, updated.variance);
  if (frozen) {
    compute::frozen_batch_norm(ctx, norm, running, y);
  } else {
    compute::copy(ctx, norm.x, y);
  }
}

template <bool Shared>
void batch_norm_grad(const Context& ctx, In x, Maybe scale, Maybe bias, Maybe mean, Maybe variance, In saved_mean,
                     In saved_inverse_deviation, Maybe /*reserve*/, In dout, float /*momentum*/, float epsilon,
                     Text format, bool is_test, bool use_global_stats, bool trainable_statistics, Out dx, Out dscale,
                     Out dbias) {
  const NormTensors shaped = by_channel(ctx, x, format);
  const compute::Norm norm = shaped.norm(scale, paddle::none, epsilon);
  const View dy = channels_first(ctx.view(dout), format);
  compute::NormGradients gradients{.x = ctx.output_like(dx, x),
                                   .scale = shaped.parameter_gradient(dscale, scale, x.dtype()),
                                   .bias = shaped.parameter_gradient(dbias, bias, x.dtype())};
  if (gradients.x) gradients.x = channels_first(*gradients.x, format);

  if (use_global_stats || (is_test && !trainable_statistics)) {
    require(mean.is_initialized() && variance.is_initialized(), "the running mean and variance are missing");
    compute::frozen_batch_norm_grad(
        ctx, norm, {.mean = shaped.statistic(*mean), .variance = shaped.statistic(*variance)}, dy, gradients);
  } else if (const auto others = Shared ? peers(ctx) : std::nullopt) {
    compute::shared_batch_norm_grad(
        ctx, *others, norm, {shaped.statistic(saved_mean), shaped.statistic(saved_inverse_deviation)}, dy, gradients);
  } else if (has_statistics<Shared>(dy, norm.axes)) {
    compute::batch_norm_grad(
        ctx, norm,
        {.mean = shaped.statistic(saved_mean), .inverse_deviation = shaped.statistic(saved_inverse_deviation)}, dy,
        gradients);
  } else {
    if (gradients.x) compute::copy(ctx, dy, *gradients.x);
    if (gradients.scale) compute::zero(ctx, *gradients.scale);
    if (gradients.bias) compute::zero(ctx, *gradients.bias);
  }
}

void batch_norm_double_grad(const Context& ctx, In x, Maybe scale, Maybe mean, Maybe variance, In saved_mean,
                            In saved_inverse_deviation, In dout, Maybe ddx, Maybe ddscale, Maybe ddbias,
                            float /*momentum*/, float epsilon, Text format, bool is_test, bool use_global_stats,
                            bool trainable_statistics, Out dx, Out dscale, Out ddout) {
  const NormTensors shaped = by_channel(ctx, x, format);
  const auto image = [&](const Output& view) { return view ? Output(channels_first(*view, format)) : std::nullopt; };
  const bool frozen = use_global_stats || (is_test && !trainable_statistics);
  require(!frozen || (mean.is_initialized() && variance.is_initialized()), "the running mean and variance are missing");
  const View means = shaped.statistic(frozen ? *mean : saved_mean);
  Temporary inverse{shaped.statistic(frozen ? *variance : saved_inverse_deviation), nullptr};
  if (frozen) {
    const View variances = std::exchange(inverse, ctx.temporary(math_type(means.dtype), means.shape));
    compute::map(ctx, "variance, epsilon => 1 / sqrt(variance + epsilon)", {variances, epsilon}, {inverse});
  }
  compute::norm_double_grad(ctx, shaped.norm(scale, paddle::none, epsilon), {means, inverse},
                            {.dy = *image(ctx.view(dout)),
                             .ddx = ddx ? Operand(image(ctx.view(*ddx))) : Operand(0.0),
                             .ddscale = shaped.parameter(ddscale, 0),
                             .ddbias = shaped.parameter(ddbias, 0),
                             .frozen = frozen},
                            image(ctx.output_like(dx, x)), shaped.parameter_gradient(dscale, scale, x.dtype()),
                            image(ctx.output_like(ddout, x)));
}

void sync_batch_norm(const Context& ctx, In x, In mean, In variance, In scale, In bias, bool is_test, float momentum,
                     float epsilon, Text format, bool use_global_stats, bool trainable_statistics, Out out,
                     Out mean_out, Out variance_out, Out saved_mean, Out saved_spread, Out reserve) {
  batch_norm<true>(ctx, x, mean, variance, scale, bias, is_test, momentum, epsilon, format, use_global_stats,
                   trainable_statistics, out, mean_out, variance_out, saved_mean, saved_spread, reserve);
}

void sync_batch_norm_grad(const Context& ctx, In x, In scale, In bias, In saved_mean, In saved_spread, Maybe reserve,
                          In dout, float momentum, float epsilon, Text format, bool is_test, bool use_global_stats,
                          bool trainable_statistics, Out dx, Out dscale, Out dbias) {
  batch_norm_grad<true>(ctx, x, scale, bias, saved_mean, saved_spread, saved_mean, saved_spread, reserve, dout,
                        momentum, epsilon, format, is_test, use_global_stats, trainable_statistics, dx, dscale, dbias);
}

const KernelGroup kBatchNormKernels([](Registry& registry) {
  registry.add<"batch_norm", batch_norm<false>>(kFloats);
  registry.add<"batch_norm_grad", batch_norm_grad<false>>(kFloats);
  registry.add<"batch_norm_double_grad", batch_norm_double_grad>(kFloats);
  registry.add<"sync_batch_norm", sync_batch_norm>(kFloats, {.mixed_dtypes = true});
  registry.add<"sync_batch_norm_grad", sync_batch_norm_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
