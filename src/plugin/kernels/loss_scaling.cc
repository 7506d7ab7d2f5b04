// What GradScaler calls.

#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "plugin/kernels/group.h"

namespace paddle_opencl::plugin {
namespace {

void check_finite_and_unscale(const Context& ctx, Ins tensors, In scale, Outs outputs, Out found_out) {
  const View found = ctx.output(found_out, DataType::BOOL).flat();
  compute::zero(ctx, found);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const View x = ctx.view(*tensors[i]).flat();
    compute::reduce(ctx,
                    "x, scale, before => bad = MAX(number(~isfinite(x))); inverse = 1 / scale; x * inverse, (bad > 0) "
                    "| (before != 0)",
                    {x, ctx.view(scale).flat(), found}, compute::only_axis(0),
                    {.per_element = {ctx.output_like(outputs.at(i), *tensors[i])->flat()}, .per_row = {found}});
  }
}

void update_loss_scaling(const Context& ctx, Ins tensors, In found_infinite, In scale, In good_steps, In bad_steps,
                         int raise_after, int lower_after, float raise_by, float lower_by, const Scalar& stop,
                         Outs outputs, Out scale_out, Out good_out, Out bad_out) {
  const View found = ctx.view(found_infinite).reshaped({});
  for (size_t i = 0; i < tensors.size(); ++i) {
    const View x = ctx.view(*tensors[i]);
    compute::choose(ctx, found, constant(ctx, 0, tensors[i]->dtype()), x, *ctx.output_like(outputs.at(i), *tensors[i]));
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

void add_kernels(Registry& registry) {
  registry.add<"check_finite_and_unscale", check_finite_and_unscale>(kFloats);
  registry.add<"update_loss_scaling", update_loss_scaling>(kFloats);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
