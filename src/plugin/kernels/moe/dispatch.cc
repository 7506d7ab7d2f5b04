// Mixtures of experts: tokens go to the rows of the experts that they choose, and come back weighted.

#include <numeric>

#include "compute/copy/cast.h"
#include "compute/gemm/grouped.h"
#include "compute/index/gradients.h"
#include "compute/map/map.h"
#include "compute/moe/experts.formula.h"
#include "compute/moe/experts.h"
#include "compute/quantization/float8.h"
#include "compute/ranking/argsort.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Negative;
using compute::select_along;

// Zeroes the weight and the slot of a token that has no row.
void store_slots(const Context& ctx, const View& slots, const View& weights, const View& weights_out, Out slots_out) {
  compute::map(ctx, "weight, long slot => long row = slot & (slot > 0); where(mask(slot < 0), 0, weight), row",
               {weights, slots},
               {weights_out, ctx.output(slots_out, DataType::INT32, {slots.shape[1], slots.shape[0]}).swapped(0, 1)});
}

// `rows` gets the token that `tokens` names for each, or zeros.
void fill_rows(const Context& ctx, const View& x, const View& tokens, const View& rows) {
  compute::gather(ctx, compute::select_block(ctx, x, 0, std::array{tokens}, Negative::kSelectsNothing), rows);
}

// The gates' best k experts for each token.
struct Gating {
  In gates;
  Maybe bias;
  int64_t k, capacity;
  bool padded;
  Out weights, slots, ends, chosen;

  // Returns the token of each row.
  Temporary run(const Context& ctx) const {
    const View scores = ctx.view(gates);
    const int64_t count = scores.shape[0];
    const int64_t experts = scores.shape[1];
    require(k > 0 && k <= experts && capacity >= 0, "cannot choose {} of {} experts with a capacity of {}", k, experts,
            capacity);
    const Temporary biased = bias ? ctx.temporary(scores.dtype, scores.shape) : Temporary{scores, nullptr};
    if (bias) compute::add(ctx, scores, ctx.view(*bias).reshaped({experts}), biased);
    const View choices = ctx.output(chosen, DataType::INT32, {count, k});
    compute::cast(ctx, compute::first_in_order(ctx, biased, 1, true, k), choices);

    const compute::Dispatch dispatch = compute::dispatch_tokens(ctx, choices, experts, capacity, padded);
    compute::copy(ctx, dispatch.ends, ctx.output(ends, DataType::INT64, {experts}));
    const View kept = ctx.output(weights, gates.dtype(), {count, k});
    compute::gather(ctx, select_along(ctx, scores, 1, choices), kept);
    store_slots(ctx, dispatch.slots.swapped(0, 1), kept, kept, slots);
    return compute::by_row(ctx, dispatch.slots, Operand::index_along({count}, 0),
                           padded ? experts * capacity : k * count, -1);
  }
};

void moe_gate_dispatch(const Context& ctx, In x, In gates, Maybe bias, int64_t k, int64_t capacity, bool padded, Out y,
                       Out weights, Out slots, Out ends, Out chosen) {
  const Temporary tokens = Gating{gates, bias, k, capacity, padded, weights, slots, ends, chosen}.run(ctx);
  fill_rows(ctx, ctx.view(x), tokens, ctx.output(y, x.dtype(), {tokens.size(), x.dims()[1]}));
}

// The rows are [local experts, devices, capacity], but the slots count them as moe_gate_dispatch's do.
void moe_gate_dispatch_permute(const Context& ctx, In x, In gates, Maybe bias, int64_t k, int64_t capacity,
                               int64_t devices, Out y, Out weights, Out slots, Out ends, Out chosen) {
  require(devices > 0 && gates.dims()[1] % devices == 0, "{} devices cannot share {} experts", devices,
          gates.dims()[1]);
  const int64_t local = gates.dims()[1] / devices;
  const Temporary tokens = Gating{gates, bias, k, capacity, true, weights, slots, ends, chosen}.run(ctx);
  fill_rows(ctx, ctx.view(x), tokens.reshaped({devices, local, capacity}).swapped(0, 1),
            ctx.output(y, x.dtype(), {local, devices, capacity, x.dims()[1]}));
}

// Each token is quantised once. An empty row has a scale of 1.
void moe_gate_dispatch_and_quant(const Context& ctx, In x, In gates, Maybe bias, int64_t k, int64_t capacity,
                                 bool padded, bool power_of_two, Out y, Out scales, Out weights, Out slots, Out ends,
                                 Out chosen) {
  const Temporary tokens = Gating{gates, bias, k, capacity, padded, weights, slots, ends, chosen}.run(ctx);
  const Temporary values = ctx.temporary(DType::kFloat8E4M3, shape_of(x));
  const Temporary own =
      ctx.temporary(DType::kFloat32, {values.shape[0], compute::ceil_div(values.shape[1], compute::kScaleBlock)});
  compute::quantize_blocks(ctx, ctx.view(x), {values, own}, {power_of_two});
  fill_rows(ctx, values, tokens, ctx.output(y, DataType::FLOAT8_E4M3FN, {tokens.size(), values.shape[1]}));
  const View to = ctx.output(scales, DataType::FLOAT32, {tokens.size(), own.shape[1]});
  fill_rows(ctx, own, tokens, to);
  compute::map(ctx, "scale, long token => where(mask(token < 0), 1, scale)", {to, tokens.unsqueezed(1)}, {to});
}

// For experts that are already chosen, of which this device has some. Without padding it waits for the number of rows.
void moe_gate_dispatch_partial(const Context& ctx, In x, In weights, In chosen, int64_t k, int64_t capacity,
                               int64_t experts, bool padded, int64_t first, int64_t end, bool keeps_last, Out y,
                               Out weights_out, Out slots, Out tokens_out, Out wanted, Out taken) {
  const int64_t count = x.dims()[0];
  require(first >= 0 && first <= end && end <= experts && capacity >= 0,
          "experts {} to {} of {} with a capacity of {} do not exist", first, end, experts, capacity);
  const compute::LocalDispatch dispatch = compute::dispatch_locally(
      ctx, ctx.view(chosen).reshaped({count, k}), {experts, first, end, capacity, padded, keeps_last && !padded});
  store_slots(ctx, dispatch.slots, ctx.view(weights), *ctx.output_like(weights_out, weights), slots);
  compute::copy(ctx, dispatch.wanted, ctx.output(wanted, DataType::INT64, {experts}));
  // With padding, Paddle counts those that find no room too.
  compute::map(ctx, "n, expert, first, end => where((expert >= first) & (expert < end), n, 0)",
               {padded ? dispatch.wanted : dispatch.filled, Operand::index_along({experts}, 0), first, end},
               {ctx.output(taken, DataType::INT64, {experts})});
  // A device that has no tokens gets one row, and learns of that by a list of tokens without axes.
  const int64_t filled = padded ? (end - first) * capacity : ctx.read(dispatch.rows);
  const bool idle = !padded && filled == 0;
  const int64_t rows = idle ? 1 : filled;
  const Temporary tokens = compute::by_row(ctx, dispatch.slots, Operand::index_along({count, 1}, 0), rows, -1);
  fill_rows(ctx, ctx.view(x), tokens, ctx.output(y, x.dtype(), {rows, x.dims()[1]}));
  compute::map(ctx, "token, count => where(token < 0, count, token)", {tokens, count},
               {ctx.output(tokens_out, DataType::INT32, idle ? Dims{} : Dims{rows}).flat()});
}

// Row i of the result is the sum over j of weights[j, i] * rows[index[j, i]].
void mix_rows(const Context& ctx, const View& rows, const View& index, const View& weights, const View& out) {
  compute::gather_weighted(ctx, compute::select_block(ctx, rows, 0, std::array{index}, Negative::kIsFault),
                           weights.unsqueezed(2), out.unsqueezed(0));
}

// Gives the tokens the gradients of their rows. Returns those of the weights, with zeros for dropped tokens. `index` is
// `slots`, as `dy` has its rows.
Temporary undo_dispatch(const Context& ctx, In weights, In slots, const View& index, In dy, In dweights, Out dx) {
  const Temporary dispatched = ctx.temporary(DType::kFloat32, index.shape);
  Temporary slopes = ctx.temporary(dtype_of(weights.dtype()), shape_of(weights));
  compute::map(ctx,
               formulas::dispatch_grad{
                   .weight = ctx.view(weights), .dweight = ctx.view(dweights), .slot = ctx.view(slots).swapped(0, 1)},
               {.dispatched = dispatched.swapped(0, 1), .dweight = slopes});
  if (dx != nullptr)
    mix_rows(ctx, ctx.view(dy).matrix(), index, dispatched,
             ctx.output(dx, dy.dtype(), {index.shape[1], shape_of(dy).back()}));
  return slopes;
}

void undo_choice(const Context& ctx, In chosen, const View& slopes, Out dgates) {
  if (dgates == nullptr) return;
  const View to = ctx.output(dgates, paddle_type(slopes.dtype));
  compute::zero(ctx, to);
  compute::scatter(ctx, select_along(ctx, to, 1, ctx.view(chosen)), slopes, {.distinct = true});
}

void moe_gate_dispatch_grad(const Context& ctx, In weights, In slots, In chosen, In dy, In dweights, int64_t /*k*/,
                            int64_t /*capacity*/, bool /*padded*/, Out dx, Out dgates) {
  undo_choice(ctx, chosen, undo_dispatch(ctx, weights, slots, ctx.view(slots), dy, dweights, dx), dgates);
}

void moe_gate_dispatch_permute_grad(const Context& ctx, In weights, In slots, In chosen, In dy, In dweights,
                                    int64_t /*k*/, int64_t capacity, int64_t devices, Out dx, Out dgates) {
  const Temporary index = compute::mapped(
      ctx,
      formulas::slot_by_local_expert{
          .slot = ctx.view(slots), .capacity = capacity, .local_experts = dy.dims()[0], .devices = devices},
      DType::kInt64, DType::kInt64);
  undo_choice(ctx, chosen, undo_dispatch(ctx, weights, slots, index, dy, dweights, dx), dgates);
}

void moe_gate_dispatch_partial_grad(const Context& ctx, In weights, In slots, In /*tokens*/, In /*wanted*/,
                                    In /*taken*/, In dy, In dweights, int64_t /*k*/, int64_t /*capacity*/,
                                    bool /*padded*/, int64_t /*first*/, int64_t /*end*/, Out dx, Out dgiven) {
  const Temporary slopes = undo_dispatch(ctx, weights, slots, ctx.view(slots), dy, dweights, dx);
  if (dgiven != nullptr) compute::copy(ctx, slopes, *ctx.output_like(dgiven, weights));
}

void moe_combine(const Context& ctx, In x, In weights, In slots, Out y) {
  require(slots.numel() == weights.numel(), "scatter_index {} does not fit combine_weights {}", shape_of(slots),
          shape_of(weights));
  mix_rows(ctx, ctx.view(x), ctx.view(slots).reshaped(shape_of(weights)).swapped(0, 1), ctx.view(weights).swapped(0, 1),
           ctx.output(y, x.dtype()));
}

// Autograd needs `dweights` summed over the features, which CUDA's kernel leaves to its caller. An adapter gives those
// who call it by hand CUDA's result.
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

void moe_combine_auto_grad(const Context& ctx, In x, In weights, In slots, In dy, Out dx, Out dweights, Out dslots) {
  moe_combine_grad(ctx, x, weights, slots, dy, dx, dweights);
  if (dslots != nullptr) ctx.zeros(dslots, slots.dtype(), slots);
}

// The rows whose weights exceed epsilon.
compute::Selection rows_that_count(const Context& ctx, const View& rows, In weights, In slots, float epsilon) {
  const Temporary index = ctx.temporary(DType::kInt64, shape_of(slots));
  compute::map(ctx,
               formulas::slot_that_counts{.weight = ctx.view(weights).reshaped(index.shape),
                                          .slot = ctx.view(slots),
                                          .rows = rows.shape[0],
                                          .epsilon = epsilon},
               {.slot = index});
  return compute::select_block(ctx, rows, 0, std::array{View(index)}, Negative::kSelectsNothing);
}

void moe_combine_no_weight(const Context& ctx, In x, In weights, In slots, float epsilon, Out y) {
  compute::gather_weighted(ctx, rows_that_count(ctx, ctx.view(x), weights, slots, epsilon),
                           constant(ctx, 1, DataType::FLOAT32), ctx.output(y, x.dtype()).unsqueezed(1));
}

void moe_combine_no_weight_grad(const Context& ctx, In x, In weights, In slots, In dy, float epsilon, Out dx) {
  compute::add_to_zeros(ctx, rows_that_count(ctx, ctx.zeros(dx, dy.dtype(), x), weights, slots, epsilon),
                        ctx.view(dy).unsqueezed(1));
}

// With `buffer` rows, it counts the experts' tokens itself.
void moe_permute(const Context& ctx, In x, Maybe scales, In chosen, In chances, int experts, Ints sizes, int alignment,
                 bool gathers, bool /*packed_scales*/, bool lists_experts, int buffer, Out y, Out row_map,
                 Out chances_out, Out scales_out, Out experts_out) {
  const View choices = ctx.view(chosen);
  require(
      alignment > 0 && experts > 0 && (buffer >= 0 || (std::ssize(sizes) == experts && std::ranges::min(sizes) >= 0)),
      "needs a positive padding_alignment, and tokens_per_expert for each of {} experts", experts);
  require(choices.rank() == 2 && choices.shape[0] == x.dims()[0],
          "expert_routemap_topk {} does not fit hidden_states {}", choices.shape, shape_of(x));
  int64_t rows = buffer;
  const Temporary given = ctx.temporary(DType::kInt64, {experts});
  if (buffer < 0) {
    rows = std::transform_reduce(sizes.begin(), sizes.end(), int64_t{0}, std::plus{},
                                 [&](int size) { return compute::round_up(size, alignment); });
    fill_with(ctx, given, std::vector<Scalar>(sizes.begin(), sizes.end()));
  }
  const Temporary slots =
      compute::dispatch_all(ctx, choices, experts, buffer < 0 ? Output(given) : std::nullopt, alignment);

  const View by_expert = ctx.output(row_map, DataType::INT32, {choices.shape[0], experts});
  fill_with(ctx, by_expert, -1);
  compute::scatter(ctx, select_along(ctx, by_expert, 1, choices, Negative::kSelectsNothing),
                   compute::with_dtype(ctx, slots, DType::kInt32));
  const View by_row = ctx.output(chances_out, chances.dtype(), {rows});
  compute::zero(ctx, by_row);
  compute::scatter(ctx, compute::select_block(ctx, by_row, 0, std::array{View(slots)}, Negative::kSelectsNothing),
                   ctx.view(chances), {.distinct = true});
  const View owners = ctx.output(experts_out, DataType::INT32, {lists_experts ? rows : 0});
  if (lists_experts) compute::cast(ctx, compute::by_row(ctx, slots, choices, rows, -1), owners);

  const Temporary tokens = gathers ? compute::by_row(ctx, slots, Operand::index_along(choices.shape, 0), rows, -1)
                                   : ctx.temporary(DType::kInt64, {0});
  fill_rows(ctx, ctx.view(x), tokens, ctx.output(y, x.dtype(), {tokens.size(), x.dims()[1]}));
  if (scales) {
    fill_rows(ctx, ctx.view(*scales), tokens,
              ctx.output(scales_out, scales->dtype(), {tokens.size(), scales->dims()[1]}));
  } else {
    ctx.output(scales_out, DataType::FLOAT32, {0});
  }
}

void moe_unpermute(const Context& ctx, In rows, In row_map, In chosen, In chances, int count, int /*experts*/,
                   bool /*mixed_precision*/, bool weighs, Out y, Out chances_out) {
  const View choices = ctx.view(chosen).sliced(0, 0, count);
  const Temporary slots = ctx.temporary(dtype_of(row_map.dtype()), choices.shape);
  const compute::Selection named =
      select_along(ctx, ctx.view(row_map).sliced(0, 0, count), 1, choices, Negative::kSelectsNothing);
  compute::map(ctx, "long key, slot => where(mask(key < 0), -1, slot)",
               {named.keys, Operand::indexed(named.base, named.largest_key)}, {slots}, slots.dtype);
  const View kept = ctx.output(chances_out, chances.dtype(), choices.shape);
  fill_rows(ctx, ctx.view(chances).flat(), slots, kept);
  compute::gather_weighted(
      ctx, compute::select_block(ctx, ctx.view(rows), 0, std::array{View(slots)}, Negative::kSelectsNothing),
      weighs ? Temporary{kept.unsqueezed(2), nullptr} : constant(ctx, 1, DataType::FLOAT32),
      ctx.output(y, rows.dtype(), {count, rows.dims()[1]}).unsqueezed(1));
}

// The rows of `a` are groups of these sizes. Each is multiplied by its matrix of `b`, or transposed, by its rows of
// `b`.
void batched_gemm(const Context& ctx, In a, In b, Longs sizes, bool transposes_a, bool transposes_b, Out out) {
  std::vector<int64_t> parts;
  int64_t rows = 0;
  int64_t longest = 0;
  for (const int64_t size : sizes) {
    require(size >= 0, "batch_sizes cannot be negative, but one is {}", size);
    parts.insert(parts.end(), {size > 0 ? rows : 0, size});
    rows += size;
    longest = std::max(longest, size);
  }
  const int64_t count = std::ssize(sizes);
  const View x = ctx.view(a);
  const View y = transposes_b && b.dims().size() == 3 ? ctx.view(b).swapped(1, 2) : ctx.view(b);
  require(x.rank() == 2 && x.shape[0] == rows &&
              (transposes_a ? !transposes_b && y.rank() == 2 && y.shape[0] == rows
                            : y.rank() == 3 && y.shape[0] == count && y.shape[1] == x.shape[1]),
          "lhs {} and rhs {} do not fit {} batches of {} rows in all", x.shape, shape_of(b), count, rows);
  const Temporary table = ctx.upload(DType::kInt64, {count, 2}, parts);
  if (transposes_a) {
    compute::sum_within_groups(ctx, {table, longest}, x, y,
                               ctx.output(out, a.dtype(), {count, x.shape[1], y.shape[1]}));
  } else {
    compute::multiply_groups(ctx, {table, longest}, x, y, ctx.output(out, a.dtype(), {rows, y.shape[2]}));
  }
}

const KernelGroup kDispatchKernels([](Registry& registry) {
  registry.add<"moe_gate_dispatch", moe_gate_dispatch>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_gate_dispatch_grad", moe_gate_dispatch_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_combine", moe_combine>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_combine_grad", moe_combine_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_gate_dispatch_permute", moe_gate_dispatch_permute>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_gate_dispatch_permute_grad", moe_gate_dispatch_permute_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_gate_dispatch_partial_nosoftmaxtopk", moe_gate_dispatch_partial>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_gate_dispatch_partial_nosoftmaxtopk_grad", moe_gate_dispatch_partial_grad>(kFloats,
                                                                                               {.mixed_dtypes = true});
  registry.add<"moe_combine_auto_grad", moe_combine_auto_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_combine_no_weight", moe_combine_no_weight>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_combine_no_weight_grad", moe_combine_no_weight_grad>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_unpermute", moe_unpermute>(kFloats, {.mixed_dtypes = true});
  registry.add<"moe_gate_dispatch_and_quant", moe_gate_dispatch_and_quant>(
      kTypes<DataType::FLOAT16, DataType::BFLOAT16, DataType::FLOAT32>, {.mixed_dtypes = true});
  registry.add<"moe_permute", moe_permute>(kFloats | kTypes<DataType::FLOAT8_E4M3FN>, {.mixed_dtypes = true});
  registry.add<"batched_gemm", batched_gemm>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
