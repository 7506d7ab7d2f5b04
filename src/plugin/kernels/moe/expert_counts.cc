// Numbering experts and counting their tokens, and the loss that keeps those counts even.

#include <numeric>

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "compute/ranking/groups.h"
#include "compute/reduce/reduce.h"
#include "compute/reduce/sum_to.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.h"
#include "paddle/phi/core/utils/data_type.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// Each device holds `per_modality` experts for text and then as many for images.
void expand_modality_expert_id(const Context& ctx, In ids, int64_t per_modality, int64_t group_size, int64_t modality,
                               bool grouped, Out out) {
  const View from = ctx.view(ids);
  compute::map(
      ctx,
      "id, choice, group_size, each, modality => e = id + choice * group_size;"
      "where(each > 0, e + (quotient(e, each) + modality) * each, e)",
      {from, Operand::index_along(from.shape, from.rank() - 1), grouped ? group_size : 0, per_modality, modality},
      {ctx.output_like(out, ids)});
}

// For each token, when they lie in the order of their experts.
void build_src_rank_and_local_expert_id(const Context& ctx, In counts, Longs host_counts, int64_t local, Out devices,
                                        Out local_ids) {
  require(local > 0, "num_local_experts must be positive, but is {}", local);
  const Dims shape{std::reduce(host_counts.begin(), host_counts.end())};
  const Temporary ends = ctx.temporary(DType::kInt64, {counts.numel()});
  compute::running_sum(ctx, {}, ctx.view(counts).flat().around(0), ends.around(0));
  const Temporary tokens = ctx.temporary(DType::kInt64, shape);
  const Temporary experts = ctx.temporary(DType::kInt64, shape);
  compute::map(ctx, "i => i", {Operand::index_along(shape, 0)}, {tokens});
  compute::search_sorted(ctx, ends, tokens, true, experts);
  compute::map(ctx,
               "expert, experts, local, faults => known = expert & check_index(faults, expert, experts, C(-1)); known "
               "/ local, known % local",
               {experts, ends.size(), local, Operand::faults()},
               {ctx.output(devices, DataType::INT32, shape), ctx.output(local_ids, DataType::INT32, shape)});
}

// Values outside [low, high) do not count.
void int_bincount(const Context& ctx, In x, int64_t low, int64_t high, int64_t dtype, Out out) {
  // Python passes the number of either of Paddle's two enumerations of dtypes.
  const auto is = [&](DataType type) {
    return dtype == static_cast<int>(type) || dtype == phi::TransToProtoVarType(type);
  };
  require(is(DataType::INT32) || is(DataType::INT64), "dtype must be int32 or int64");
  require(low <= high, "low ({}) is above high ({})", low, high);
  const Temporary bins = ctx.temporary(DType::kInt64, shape_of(x));
  compute::map(ctx, "x, low, high => where((x >= low) & (x < high), x - low, -1)", {ctx.view(x), low, high}, {bins},
               bins.dtype);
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
  compute::reduce(
      ctx,
      "gate, chosen, tokens, counted, rescales, least, factor => sum = SUM(gate * chosen); n = larger(tokens, least);"
      "chosen / n, sum / n / n * factor * where(rescales != 0, tokens / larger(counted, least), 1), n",
      {total(scores, row), total(ctx.view(choices), row), tokens, rescales ? Operand(counted) : Operand(1.0), rescales,
       least, loss_factor(experts, grouped, k)},
      compute::only_axis(0),
      {.per_element = {ctx.output(shares, gates.dtype(), row)},
       .per_row = {ctx.output(loss, gates.dtype(), {}), ctx.output(length, gates.dtype(), {})}});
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
