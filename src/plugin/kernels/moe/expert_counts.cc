// Numbering experts and counting their tokens, and the loss that keeps those counts even.

#include <numeric>

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "compute/moe/experts.formula.h"
#include "compute/ranking/groups.h"
#include "compute/reduce/reduce.h"
#include "compute/reduce/sum_to.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.h"
#include "paddle/phi/core/utils/data_type.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

void expand_modality_expert_id(const Context& ctx, In ids, int64_t per_modality, int64_t group_size, int64_t modality,
                               bool grouped, Out out) {
  const View from = ctx.view(ids);
  compute::map(ctx,
               formulas::modality_expert{.id = from,
                                         .choice = Operand::index_along(from.shape, from.rank() - 1),
                                         .group_size = grouped ? group_size : 0,
                                         .per_modality = per_modality,
                                         .modality = modality},
               {.id = ctx.output_like(out, ids)});
}

// For each token, when they lie in the order of their experts.
void build_src_rank_and_local_expert_id(const Context& ctx, In counts, Longs host_counts, int64_t local, Out devices,
                                        Out local_ids) {
  require(local > 0, "num_local_experts must be positive, but is {}", local);
  const Dims shape{std::reduce(host_counts.begin(), host_counts.end())};
  const Temporary ends = compute::running_sums(ctx, ctx.view(counts)), experts = compute::arange(ctx, shape[0]);
  compute::search_sorted(ctx, ends, experts, true, experts);
  compute::map(ctx, formulas::expert_location{.expert = experts, .experts = ends.size(), .local_experts = local},
               {.device = ctx.output(devices, DataType::INT32, shape),
                .local_id = ctx.output(local_ids, DataType::INT32, shape)});
}

// Values outside [low, high) do not count.
void int_bincount(const Context& ctx, In x, int64_t low, int64_t high, int64_t dtype, Out out) {
  // Python passes the number of either of Paddle's two enumerations of dtypes.
  const auto is = [&](DataType type) {
    return dtype == static_cast<int>(type) || dtype == phi::TransToProtoVarType(type);
  };
  require(is(DataType::INT32) || is(DataType::INT64), "dtype must be int32 or int64");
  require(low <= high, "low ({}) is above high ({})", low, high);
  const Temporary bins = compute::mapped(ctx, "x, low, high => where((x >= low) & (x < high), x - low, -1)",
                                         {ctx.view(x), low, high}, DType::kInt64, DType::kInt64);
  compute::count_members(ctx, compute::group_by(ctx, bins, high - low, compute::Negative::kSelectsNothing),
                         ctx.output(out, is(DataType::INT64) ? DataType::INT64 : DataType::INT32, {high - low}));
}

double loss_factor(int64_t experts, bool grouped, int64_t k) {
  return static_cast<double>(experts) / static_cast<double>(grouped ? k : 1);
}

// The sum over experts of their share of the choices times their share of the gates. Masks tell how many tokens count.
void cal_aux_loss(const Context& ctx, In gates, In choices, Maybe token_mask, Maybe dispatch_mask, int64_t experts,
                  bool grouped, int64_t k, float least, Out loss, Out length, Out shares) {
  const View scores = ctx.view(gates);
  require(scores.rank() == 2 && experts > 0, "gate_prob must be [tokens, experts], but is {}", scores.shape);
  const DType math = math_type(scores.dtype);
  const auto total = [&](const View& view, const Dims& shape) {
    Temporary sums = ctx.temporary(math, shape);
    compute::sum_to(ctx, compute::with_dtype(ctx, view, math), sums);
    return sums;
  };
  const Temporary dispatched = dispatch_mask ? total(ctx.view(*dispatch_mask), {}) : Temporary{};
  const Temporary counted = token_mask ? total(ctx.view(*token_mask), {}) : Temporary{};
  Operand tokens = static_cast<double>(scores.size()) / static_cast<double>(experts);
  if (token_mask || dispatch_mask) tokens = dispatch_mask ? dispatched : counted;
  const bool rescales =
      token_mask.is_initialized() && dispatch_mask.is_initialized() && dispatch_mask->numel() != scores.shape[0];
  const Dims row{scores.shape[1]};
  compute::reduce(ctx,
                  formulas::balance_loss{.gates = total(scores, row),
                                         .choices = total(ctx.view(choices), row),
                                         .tokens = tokens,
                                         .counted = rescales ? Operand(counted) : Operand(1.0),
                                         .rescales = rescales,
                                         .least = least,
                                         .factor = loss_factor(experts, grouped, k)},
                  compute::only_axis(0),
                  {.share = ctx.output(shares, gates.dtype(), row),
                   .loss = ctx.output(loss, gates.dtype(), {}),
                   .tokens = ctx.output(length, gates.dtype(), {})});
}

void cal_aux_loss_grad(const Context& ctx, In gates, In length, In shares, In dloss, int64_t experts, bool grouped,
                       int64_t k, Out dgates) {
  compute::map(ctx, "share, d, n, factor => d * factor * share / n",
               {ctx.view(shares), ctx.view(dloss), ctx.view(length), loss_factor(experts, grouped, k)},
               {ctx.output_like(dgates, gates)});
}

const KernelGroup kExpertCountsKernels([](Registry& registry) {
  registry.add<"expand_modality_expert_id", expand_modality_expert_id>(kIndices);
  registry.add<"build_src_rank_and_local_expert_id", build_src_rank_and_local_expert_id>(kIndices);
  registry.add<"int_bincount", int_bincount>(kIndices);
  registry.add<"cal_aux_loss", cal_aux_loss>(kFloats, {.mixed_dtypes = true});
  registry.add<"cal_aux_loss_grad", cal_aux_loss_grad>(kFloats, {.mixed_dtypes = true});
});

}  // namespace
}  // namespace paddle_opencl::plugin
