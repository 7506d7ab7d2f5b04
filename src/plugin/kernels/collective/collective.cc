// The collectives that Paddle has no working kernel for on a custom device.

#include "compute/loss/classes.formula.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.formula.h"
#include "compute/reduce/reduce.h"
#include "paddle/phi/core/distributed/xccl_comm_context.h"
#include "plugin/core/kernel_group.h"
#include "plugin/distributed/communicator.h"

namespace paddle_opencl::plugin {
namespace {

Communicator& group_of(const Context& ctx) {
  const auto* context = static_cast<phi::distributed::XCCLCommContext*>(ctx.paddle().GetCommContext());
  require(context != nullptr,
          "its group is not connected: call paddle.distributed.init_parallel_env() and barrier() first");
  return *static_cast<Communicator*>(context->GetXcclComm());
}

void broadcast(const Context& ctx, In x, int root, Out out) {
  group_of(ctx).broadcast(ctx.stream(), region_of(ctx, ctx.output_from(out, x)), root);
}

void reduce_to(const Context& ctx, In x, std::optional<int> root, int kind, Out out) {
  // As phi::ReduceType numbers them. The last two are any and all.
  constexpr auto kKinds = std::to_array({Reduction::kSum, Reduction::kMax, Reduction::kMin, Reduction::kProduct,
                                         Reduction::kAverage, Reduction::kMax, Reduction::kMin});
  require(kind >= 0 && std::cmp_less(kind, kKinds.size()), "there is no reduce_type {}", kind);
  const Region data = region_of(ctx, ctx.output_from(out, x));
  group_of(ctx).reduce(ctx.stream(), data, data, dtype_of(x.dtype()), kKinds.at(kind), root);
}

void reduce(const Context& ctx, In x, int root, int kind, Out out) { reduce_to(ctx, x, root, kind, out); }
void all_reduce(const Context& ctx, In x, int kind, Out out) { reduce_to(ctx, x, std::nullopt, kind, out); }
void mp_allreduce_sum(const Context& ctx, In x, Out out) { all_reduce(ctx, x, 0, out); }

void all_gather(const Context& ctx, In x, int ranks, Out out) {
  Communicator& group = group_of(ctx);
  require(ranks == group.size(), "nranks is {}, but the group has {}", ranks, group.size());
  const View from = ctx.view(x).with_rank(1);
  Dims shape = from.shape;
  shape[0] *= ranks;
  group.all_gather(ctx.stream(), region_of(ctx, from), region_of(ctx, ctx.output(out, x.dtype(), shape)));
}

void reduce_scatter(const Context& ctx, In x, int ranks, Out out) {
  Communicator& group = group_of(ctx);
  const View from = ctx.view(x);
  require(ranks == group.size() && from.rank() > 0 && from.shape[0] % ranks == 0,
          "x {} cannot be cut into nranks={} for {} ranks", from.shape, ranks, group.size());
  group.reduce_scatter(ctx.stream(), region_of(ctx, from), region_of(ctx, ctx.output(out, x.dtype())), from.dtype,
                       Reduction::kSum);
}

void c_identity(const Context& ctx, In x, int /*ring*/, bool /*use_calc_stream*/, bool /*use_model_parallel*/,
                Out out) {
  ctx.assign(out, x);
}

// The classes are cut into equal parts, one for each rank. Paddle's own kernel asks one_hot for classes of other ranks.
Operand class_numbers(const View& x, int rank) {
  Dims steps = x.shape;
  std::ranges::fill(steps, 0);
  steps.back() = 1;
  return Operand::position(x.shape, steps, rank * x.shape.back());
}

void shared_cross_entropy(const Context& ctx, In logits, In label, int64_t ignored, int rank, int ranks, Out softmax,
                          Out loss) {
  const View x = ctx.view(logits).around(logits.dims().size() - 1).at(2, 0);
  const View labels = ctx.view(label).reshaped({x.shape[0], 1});
  const View probabilities = ctx.output(softmax, logits.dtype()).reshaped(x.shape);
  const View losses = ctx.output(loss, logits.dtype()).reshaped(labels.shape);
  const Temporary mine = ctx.temporary(math_type(x.dtype), {3, x.shape[0], 1});
  const Temporary all = ctx.temporary(mine.dtype, {ranks, 3, x.shape[0], 1});
  compute::reduce(ctx, formulas::class_shard{.x = x, .label = labels, .column = class_numbers(x, rank)},
                  compute::only_axis(1), {.top = mine.at(0, 0), .total = mine.at(0, 1), .picked = mine.at(0, 2)});
  group_of(ctx).all_gather(ctx.stream(), region_of(ctx, mine), region_of(ctx, all));
  compute::reduce(ctx,
                  formulas::join_class_shards{.shard_top = all.at(1, 0),
                                              .shard_total = all.at(1, 1),
                                              .shard_picked = all.at(1, 2),
                                              .label = labels,
                                              .classes = ranks * x.shape[1],
                                              .ignored = ignored},
                  compute::only_axis(0), {.top = mine.at(0, 0), .total = mine.at(0, 1), .loss = losses});
  compute::map(ctx, "x, top, total => exp(x - top) / total", {x, mine.at(0, 0), mine.at(0, 1)}, {probabilities});
}

void shared_cross_entropy_grad(const Context& ctx, In softmax, In label, In loss_grad, int64_t ignored, int rank,
                               int /*ranks*/, Out dx) {
  const View p = ctx.view(softmax);
  const Dims rows = compute::reduced_shape(p.shape, compute::only_axis(p.rank() - 1));
  compute::map(ctx,
               formulas::cross_entropy_grad{.p = p,
                                            .label = ctx.view(label).reshaped(rows),
                                            .dloss = ctx.view(loss_grad).reshaped(rows),
                                            .column = class_numbers(p, rank),
                                            .ignored = ignored},
               {.dx = ctx.output_like(dx, softmax)});
}

void sync_comm_stream(const Context& ctx, Ins tensors, int /*ring*/, Outs results) {
  ctx.stream().device().synchronize();
  for (size_t i = 0; i < std::min(tensors.size(), results.size()); ++i) {
    if (results[i] != nullptr) ctx.assign(results[i], *tensors[i]);
  }
}

const KernelGroup kCollectiveKernels([](Registry& registry) {
  registry.add<"broadcast", broadcast>(kAllTypes);
  registry.add<"c_identity", c_identity>(kTypes<DataType::BFLOAT16>);  // Paddle has the other dtypes
  registry.add<"c_softmax_with_cross_entropy", shared_cross_entropy>(kFloats, {.mixed_dtypes = true});
  registry.add<"c_softmax_with_cross_entropy_grad", shared_cross_entropy_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"reduce", reduce>(kReals);
  registry.add<"all_reduce", all_reduce>(kReals);
  registry.add<"mp_allreduce_sum", mp_allreduce_sum>(kReals);
  registry.add<"all_gather", all_gather>(kAllTypes);
  registry.add<"reduce_scatter", reduce_scatter>(kReals);
  registry.add<"sync_comm_stream", sync_comm_stream>(kReals, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
