// What GradScaler calls.

#include "compute/core/batching.h"
#include "compute/map/map.h"
#include "compute/optimizer/loss_scaling.formula.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

void check_finite_and_unscale(const Context& ctx, Ins tensors, In scale, Outs outputs, Out found_out) {
  const compute::Batching batching(ctx);
  // A row fits one work-group, so that a tensor of any size can join a batch.
  constexpr int64_t kRow = 1 << 14;
  int64_t rows = 0;
  for (const DenseTensor* each : tensors) rows += compute::ceil_div(each->numel(), kRow);
  const Temporary flags = ctx.temporary(DType::kInt32, {rows, 1});
  int64_t row = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const View from = ctx.view(*tensors[i]).flat(), to = ctx.output_like(outputs.at(i), *tensors[i])->flat();
    for (int64_t done = 0; done < from.size();) {
      const int64_t length = std::min(kRow, from.size() - done), count = (from.size() - done) / length;
      const auto part = [&](const View& all) { return all.sliced(0, done, count * length).split(0, count); };
      compute::reduce(batching, formulas::unscale{.grad = part(from), .scale = ctx.view(scale).flat()},
                      compute::only_axis(1), {.grad = part(to), .overflowed = flags.sliced(0, row, count)});
      done += count * length;
      row += count;
    }
  }
  compute::reduce(ctx, "flag => most = MAX(flag); most > 0", {flags.flat()}, compute::only_axis(0),
                  {.per_row = {ctx.output(found_out, DataType::BOOL).flat()}});
}

void update_loss_scaling(const Context& ctx, Ins tensors, In found_infinite, In scale, In good_steps, In bad_steps,
                         int raise_after, int lower_after, float raise_by, float lower_by, const Scalar& stop,
                         Outs outputs, Out scale_out, Out good_out, Out bad_out) {
  const View found = ctx.view(found_infinite).reshaped({});
  const compute::Batching batching(ctx);
  for (size_t i = 0; i < tensors.size(); ++i) {
    compute::map(batching, "x, found => where(found != 0, 0, x)", {ctx.view(*tensors[i]).bits(), found},
                 {ctx.output_like(outputs.at(i), *tensors[i])->bits()});
  }
  if (stop.to<bool>()) return;
  compute::map(ctx,
               formulas::update_loss_scale{.scale = ctx.view(scale).flat(),
                                           .good_steps = ctx.view(good_steps).flat(),
                                           .bad_steps = ctx.view(bad_steps).flat(),
                                           .overflowed = found,
                                           .raise_after = raise_after,
                                           .lower_after = lower_after,
                                           .raise_by = raise_by,
                                           .lower_by = lower_by},
               {.scale = ctx.output_like(scale_out, scale)->flat(),
                .good_steps = ctx.output_like(good_out, good_steps)->flat(),
                .bad_steps = ctx.output_like(bad_out, bad_steps)->flat()});
}

const KernelGroup kLossScalingKernels([](Registry& registry) {
  registry.add<"check_finite_and_unscale", check_finite_and_unscale>(kFloats);
  registry.add<"update_loss_scaling", update_loss_scaling>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
