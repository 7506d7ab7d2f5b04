// What GradScaler calls.

#include "compute/core/batching.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

void check_finite_and_unscale(const Context& ctx, Ins tensors, In scale, Outs outputs, Out found_out) {
  const compute::Batching batching(ctx);
  const Temporary flags = ctx.temporary(DType::kInt32, {std::ssize(tensors)});
  for (int64_t i = 0; i < flags.size(); ++i) {
    compute::reduce(
        batching, "x, scale => bad = MAX(number(~isfinite(x))); inverse = 1 / scale; x * inverse, number(bad > 0)",
        {ctx.view(*tensors[i]).flat(), ctx.view(scale).flat()}, compute::only_axis(0),
        {.per_element = {ctx.output_like(outputs.at(i), *tensors[i])->flat()}, .per_row = {flags.sliced(0, i, 1)}});
  }
  compute::reduce(ctx, "flag => most = MAX(flag); most > 0", {flags}, compute::only_axis(0),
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
               "scale, good, bad, found, raise_after, lower_after, up, down =>"
               "goods = where(found != 0, 0, good + 1), bads = where(found != 0, bad + 1, 0);"
               "raised = where((found == 0) & (goods == raise_after) & isfinite(scale * up), scale * up, scale);"
               "where((found != 0) & (bads == lower_after), larger(scale * down, C(1)), raised),"
               "where(goods == raise_after, 0, goods), where(bads == lower_after, 0, bads)",
               {ctx.view(scale).flat(), ctx.view(good_steps).flat(), ctx.view(bad_steps).flat(), found, raise_after,
                lower_after, raise_by, lower_by},
               {ctx.output_like(scale_out, scale)->flat(), ctx.output_like(good_out, good_steps)->flat(),
                ctx.output_like(bad_out, bad_steps)->flat()});
}

const KernelGroup kLossScalingKernels([](Registry& registry) {
  registry.add<"check_finite_and_unscale", check_finite_and_unscale>(kFloats);
  registry.add<"update_loss_scaling", update_loss_scaling>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
