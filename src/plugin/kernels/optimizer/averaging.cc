// The averaging of weights.

#include "compute/map/map.h"
#include "compute/optimizer/averaging.formula.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/optimizer/weights.h"

namespace paddle_opencl::plugin {
namespace {

void average_accumulates(const Context& ctx, In parameter, In sum1, In sum2, In sum3, In count, In old_count,
                         In updates, float share, int64_t longest, int64_t shortest, Out sum1_out, Out sum2_out,
                         Out sum3_out, Out count_out, Out old_count_out, Out updates_out) {
  constexpr int64_t kSpillsEvery = 16384;
  require(shortest <= longest, "min_average_window ({}) is above max_average_window ({})", shortest, longest);
  const Temporary events = ctx.temporary(DType::kInt32, {2});
  const auto counter = [&](Out out) { return ctx.output(out, DataType::INT64).reshaped({}); };
  compute::map(ctx,
               formulas::averaging_counters{.count = single(ctx, count),
                                            .last_count = single(ctx, old_count),
                                            .steps = single(ctx, updates),
                                            .window_share = share,
                                            .longest = longest,
                                            .shortest = shortest,
                                            .period = kSpillsEvery},
               {.count = counter(count_out),
                .last_count = counter(old_count_out),
                .steps = counter(updates_out),
                .spills = events.at(0, 0),
                .full = events.at(0, 1)});
  compute::map(ctx,
               formulas::averaging_sums{.weight = ctx.view(parameter),
                                        .recent = ctx.view(sum1),
                                        .earlier = ctx.view(sum2),
                                        .last_window = ctx.view(sum3),
                                        .spills = events.at(0, 0),
                                        .full = events.at(0, 1)},
               {.recent = ctx.output_like(sum1_out, sum1),
                .earlier = ctx.output_like(sum2_out, sum2),
                .last_window = ctx.output_like(sum3_out, sum3)});
}

const KernelGroup kAveragingKernels([](Registry& registry) {
  registry.add<"average_accumulates", average_accumulates>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
