// The collectives of static graphs that Paddle has no kernel for on a custom device.

#include "paddle/phi/core/distributed/xccl_comm_context.h"
#include "plugin/distributed/communicator.h"
#include "plugin/kernels/groups.h"

namespace paddle_opencl::plugin {
namespace {

Communicator& group_of(const Context& ctx) {
  const auto* context = static_cast<phi::distributed::XCCLCommContext*>(ctx.paddle().GetCommContext());
  require(context != nullptr, "there is no group of ranks: call paddle.distributed.init_parallel_env() first");
  return *static_cast<Communicator*>(context->GetXcclComm());
}

void broadcast(const Context& ctx, In x, int root, Out out) {
  group_of(ctx).broadcast(ctx.stream(), region_of(ctx, ctx.output_from(out, x)), root);
}

void reduce_scatter(const Context& ctx, In x, int ranks, Out out) {
  Communicator& group = group_of(ctx);
  const View from = ctx.view(x);
  require(ranks == group.size() && from.rank() > 0 && from.shape[0] % ranks == 0,
          "x {} cannot be cut into nranks={} for {} ranks", from.shape, ranks, group.size());
  group.reduce_scatter(ctx.stream(), region_of(ctx, from), region_of(ctx, ctx.output(out, x.dtype())), from.dtype,
                       Reduction::kSum);
}

void sync_comm_stream(const Context& ctx, Ins tensors, int /*ring*/, Outs results) {
  ctx.stream().device().synchronize();
  for (size_t i = 0; i < std::min(tensors.size(), results.size()); ++i) {
    if (results[i] != nullptr) ctx.assign(results[i], *tensors[i]);
  }
}

}  // namespace

void add_collective_kernels(Registry& registry) {
  registry.add<"broadcast", broadcast>(kAllTypes);
  registry.add<"reduce_scatter", reduce_scatter>(kReals);
  registry.add<"sync_comm_stream", sync_comm_stream>(kReals, {.mixed_dtypes = true});
}

}  // namespace paddle_opencl::plugin
