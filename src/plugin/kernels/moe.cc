// Mixtures of experts: tokens go to the rows of the experts that they choose, and come back weighted.

#include "compute/copy/cast.h"
#include "compute/map/map.h"
#include "compute/moe/experts.h"
#include "compute/ranking/argsort.h"
#include "plugin/kernels/group.h"
#include "plugin/kernels/selections.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Negative;
using compute::select_along;

// A token that finds its expert full gets row 0 and a weight of 0.
void moe_gate_dispatch(const Context& ctx, In x, In gates, Maybe bias, int64_t k, int64_t capacity, bool padded, Out y,
                       Out weights, Out slots, Out ends, Out chosen) {
  const View tokens = ctx.view(x);
  const View scores = ctx.view(gates);
  const int64_t count = scores.shape[0];
  const int64_t experts = scores.shape[1];
  require(k > 0 && k <= experts && capacity >= 0, "cannot choose {} of {} experts with a capacity of {}", k, experts,
          capacity);
  const Temporary biased = ctx.temporary(scores.dtype, scores.shape);
  compute::map(ctx, "x, y => x + y", {scores, ctx.view_or(bias, {experts}, 0)}, {biased});
  const View choices = ctx.output(chosen, DataType::INT32, {count, k});
  compute::cast(ctx, compute::argsort(ctx, biased, 1, true).sliced(1, 0, k), choices);

  const compute::Dispatch dispatch = compute::dispatch_tokens(ctx, choices, experts, capacity, padded);
  compute::copy(ctx, dispatch.ends, ctx.output(ends, DataType::INT64, {experts}));
  const View kept = ctx.output(weights, gates.dtype(), {count, k});
  compute::gather(ctx, select_along(ctx, scores, 1, choices), kept);
  compute::map(ctx, "weight, long slot => long row = slot & (slot > 0); where(mask(slot < 0), 0, weight), row",
               {kept, dispatch.slots.swapped(0, 1)},
               {kept, ctx.output(slots, DataType::INT32, {k, count}).swapped(0, 1)});

  const View rows = ctx.output(y, x.dtype(), {padded ? experts * capacity : k * count, tokens.shape[1]});
  compute::zero(ctx, rows);
  compute::scatter(ctx,
                   compute::select_block(ctx, rows, 0, std::array<View, 1>{dispatch.slots}, Negative::kSelectsNothing),
                   tokens, {.distinct = true});
}

// Row i of the result is the sum over j of weights[j, i] * rows[index[j, i]].
void mix_rows(const Context& ctx, const View& rows, const View& index, const View& weights, const View& out) {
  compute::gather_weighted(ctx, compute::select_block(ctx, rows, 0, std::array{index}, Negative::kIsFault),
                           weights.unsqueezed(2), out.unsqueezed(0));
}

void moe_gate_dispatch_grad(const Context& ctx, In weights, In slots, In chosen, In dy, In dweights, int64_t /*k*/,
                            int64_t /*capacity*/, bool /*padded*/, Out dx, Out dgates) {
  const View index = ctx.view(slots);
  const Temporary dispatched = ctx.temporary(DType::kFloat32, index.shape);
  const Temporary slopes = ctx.temporary(dtype_of(weights.dtype()), shape_of(weights));
  compute::map(ctx,
               "weight, slope, int slot => kept = number((weight != 0) | mask(slot != 0)); kept, weighted(slope, kept)",
               {ctx.view(weights), ctx.view(dweights), index.swapped(0, 1)}, {dispatched.swapped(0, 1), slopes});
  if (dx != nullptr) {
    const View rows = ctx.view(dy);
    const int64_t width = rows.shape.back();
    mix_rows(ctx, rows.reshaped({rows.size() / std::max<int64_t>(width, 1), width}), index, dispatched,
             ctx.output(dx, dy.dtype(), {index.shape[1], width}));
  }
  if (dgates == nullptr) return;
  const View to = ctx.output(dgates, weights.dtype());
  compute::zero(ctx, to);
  compute::scatter(ctx, select_along(ctx, to, 1, ctx.view(chosen)), slopes, {.distinct = true});
}

void moe_combine(const Context& ctx, In x, In weights, In slots, Out y) {
  require(slots.numel() == weights.numel(), "scatter_index {} does not fit combine_weights {}", shape_of(slots),
          shape_of(weights));
  mix_rows(ctx, ctx.view(x), ctx.view(slots).reshaped(shape_of(weights)).swapped(0, 1), ctx.view(weights).swapped(0, 1),
           ctx.output(y, x.dtype()));
}

void moe_combine_grad(const Context& ctx, In x, In weights, In slots, In dy, Out dx, Out dweights) {
  const std::array index{ctx.view(slots).reshaped(shape_of(weights))};
  const View gradient = ctx.view(dy).unsqueezed(1);
  if (dweights != nullptr) {
    const compute::Selection rows = compute::select_block(ctx, ctx.view(x), 0, index, Negative::kIsFault);
    compute::sum_to(ctx, "dy, long key, x => dy * x",
                    {gradient.broadcast_to(rows.shape()), rows.keys, Operand::indexed(rows.base, rows.largest_key)},
                    ctx.output_like(dweights, weights)->unsqueezed(2));
  }
  if (dx == nullptr) return;
  const Temporary factors = compute::with_dtype(ctx, ctx.view(weights), math_type(gradient.dtype));
  compute::scatter(ctx, compute::select_block(ctx, ctx.zeros(dx, x.dtype(), x), 0, index, Negative::kIsFault), gradient,
                   {.merge = compute::Merge::kSum, .with_old = false, .weights = factors.unsqueezed(2)});
}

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

void add_kernels(Registry& registry) {
  registry.add<"moe_gate_dispatch", moe_gate_dispatch>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_gate_dispatch_grad", moe_gate_dispatch_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_combine", moe_combine>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_combine_grad", moe_combine_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"expand_modality_expert_id", expand_modality_expert_id>(kIndices);
}

const KernelGroup kGroup(add_kernels);

}  // namespace
}  // namespace paddle_opencl::plugin
