// One step of generating text: attention over a cache, sampling, and the end of a beam search.

#include "compute/attention/cache.h"
#include "compute/attention/rope.h"
#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/index/selection.h"
#include "compute/random/nucleus.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/reduce.h"
#include "compute/sequence/beams.h"
#include "compute/sequence/lattice.h"
#include "plugin/core/kernel_group.h"
#include "plugin/kernels/quantization/quantized_output.h"
#include "plugin/kernels/random/generator.h"

namespace paddle_opencl::plugin {
namespace {

// The cache is [keys and values, batch, heads, positions, features]. A sequence of negative length is skipped.
void masked_multihead_attention(const Context& ctx, In x, In cache, Maybe bias, Maybe mask, Maybe offsets,
                                Maybe lengths, Maybe rotary, Maybe beams, Maybe x_scales, Maybe shift, Maybe smooth,
                                int /*seq_len*/, int rotary_blocks, bool halves, Text compute_dtype, float scale,
                                int rounding, float high, float low, Out out, Out cache_out, Out beams_out) {
  if (offsets) fail(ErrorKind::kUnsupported, "cum_offsets is not supported");
  require(lengths.is_initialized() || mask.is_initialized(),
          "needs sequence_lengths or src_mask, to know how much of the cache is in use");
  const DataType dtype = compute_type(x, compute_dtype);
  require(cache.dtype() == dtype, "cache_kv must be {}", info(dtype_of(dtype)).name);
  const int64_t batch = x.dims()[0];
  const View stored = ctx.output_from(cache_out, cache).sliced(1, 0, batch);
  const int64_t key_heads = stored.shape[2];
  const int64_t size = stored.shape[4];
  const int64_t heads = x.dims()[x.dims().size() - 1] / size - 2 * key_heads;

  const Dims row{heads + 2 * key_heads, 1, size};
  Temporary all{ctx.view(x).reshaped({batch, row[0], 1, size}), nullptr};
  if (x_scales || bias || x.dtype() != dtype || rotary_blocks > 1) {
    all = compute::mapped(ctx, "x, scale, bias => x * scale + bias",
                          {all, ctx.view_or(x_scales, row, 1), ctx.view_or(bias, row, 0)}, math_type(stored.dtype),
                          math_type(stored.dtype));
  }
  require(!lengths || lengths->dtype() == DataType::INT32 || lengths->dtype() == DataType::INT64,
          "sequence_lengths must be int32 or int64");
  compute::DecodingStep step{
      .cache = stored,
      .lengths = lengths ? Operand(ctx.view(*lengths).reshaped({batch})) : Operand(shape_of(*mask).back() - 1),
      .neighbours = !halves};
  if (rotary_blocks > 0) {
    require(rotary.is_initialized() && rotary->numel() == 2 * batch * size, "rotary_tensor must hold [2, {}, 1, 1, {}]",
            batch, size);
    const View tables = ctx.view(*rotary).reshaped({2, batch, 1, 1, size});
    if (halves && rotary_blocks > 1) {
      const View rotated = all.sliced(1, 0, heads + key_heads);
      compute::rotate(ctx, {tables.at(0, 0), tables.at(0, 1), rotary_blocks}, rotated, rotated);
    } else {
      step.rotary = tables.reshaped({2, batch, size});
    }
  }
  if (mask) step.mask = ctx.view(*mask).with_rank(4);
  if (beams) step.beams = beams_out != nullptr ? ctx.output_from(beams_out, *beams) : ctx.view(*beams);
  QuantizedOutput{scale, rounding, high, low, shift.get_ptr(), smooth.get_ptr()}(
      ctx, dtype, out, [&](const View& y) { compute::attend_step(ctx, step, all, y); });
}

void top_p_sampling(const Context& ctx, In x, In masses, Maybe least, Maybe seeds, int64_t seed, int k, Text mode,
                    Out probability, Out id, Out top_probabilities, Out top_ids) {
  const bool whole_last = mode == "non-truncated";
  require(whole_last || mode == "truncated" || mode == "truncate", "there is no mode '{}'", mode);
  const View from = ctx.view(x);
  require(from.rank() == 2 && from.shape[1] >= std::max(k, 1), "x must be [batch, {} or more], but is {}",
          std::max(k, 1), from.shape);
  const Dims column{from.shape[0], 1};
  const compute::RandomState state =
      seed == -1 && !seeds ? next_state(ctx) : compute::RandomState{.seed = static_cast<uint64_t>(seed)};
  const View places = ctx.output(id, DataType::INT64, column);
  compute::draw_from_nucleus(ctx,
                             {.seed = seeds ? Operand(ctx.view(*seeds).reshaped(column)) : state.seed_operand(),
                              .mass = ctx.view(masses).reshaped(column),
                              .least = ctx.view_or(least, column, 0),
                              .whole_last = whole_last,
                              .offset = state.offset},
                             from, places);
  compute::gather(ctx, compute::select_along(ctx, from, 1, places), ctx.output(probability, x.dtype(), column));
  if (top_probabilities == nullptr || top_ids == nullptr) return;
  compute::take_first_in_order(ctx, from, 1, true, ctx.output(top_probabilities, x.dtype(), {column[0], k}),
                               ctx.output(top_ids, DataType::INT64, {column[0], k}));
}

void gather_tree(const Context& ctx, In ids, In parents, Out out) {
  require(ids.dims().size() == 3 && shape_of(parents) == shape_of(ids),
          "ids {} and parents {} must both be [time, batch, beams]", shape_of(ids), shape_of(parents));
  compute::trace_beams(ctx, ctx.view(ids), compute::with_dtype(ctx, ctx.view(parents), dtype_of(ids.dtype())),
                       *ctx.output_like(out, ids));
}

// The paths are as long as the longest sequence, so it waits.
void viterbi_decode(const Context& ctx, In emissions, In transitions, In lengths, bool with_ends, Out scores,
                    Out paths) {
  const View from = ctx.view(emissions);
  require(from.rank() == 3 && shape_of(transitions) == Dims::filled(2, from.shape[2]) &&
              lengths.numel() == from.shape[0] && from.shape[2] > (with_ends ? 1 : 0),
          "potentials of shape {} do not fit transitions of shape {} and {} lengths", from.shape, shape_of(transitions),
          lengths.numel());
  const Temporary steps = compute::unless_ignored(ctx, ctx.view(lengths).flat(), INT64_MIN, from.shape[1] + 1);

  compute::viterbi(ctx, from, ctx.view(transitions), steps, with_ends,
                   ctx.output(scores, emissions.dtype(), steps.shape),
                   ctx.output(paths, DataType::INT64, {steps.size(), compute::read_largest(ctx, steps)}));
}

const KernelGroup kDecodingKernels([](Registry& registry) {
  registry.add<"masked_multihead_attention", masked_multihead_attention>(kFloats | kTypes<DataType::INT32>,
                                                                         {.mixed_dtypes = true});
  registry.add<"top_p_sampling", top_p_sampling>(kFloats, {.mixed_dtypes = true});
  registry.add<"gather_tree", gather_tree>(kIndices, {.mixed_dtypes = true});
  registry.add<"viterbi_decode", viterbi_decode>(kFloats);
});

}  // namespace
}  // namespace paddle_opencl::plugin
