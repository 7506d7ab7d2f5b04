#include "compute/copy/cast.h"
#include "compute/loss/metrics.formula.h"
#include "compute/loss/roc.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/sequence/lattice.h"
#include "plugin/core/kernel_group.h"

namespace paddle_opencl::plugin {
namespace {

// How many rows have their label among their guesses.
void accuracy(const Context& ctx, In scores, In guesses, In labels, Out share, Out correct, Out total) {
  const View rows = ctx.view(guesses);
  const Temporary hits = ctx.temporary(DType::kBool, {rows.shape[0], 1});
  compute::reduce(ctx, "guess, label => hit = MAX(number(guess == label)); hit > 0",
                  {rows, ctx.view(labels).reshaped(hits.shape)}, compute::only_axis(1), {.per_row = {hits}},
                  DType::kInt64);
  const DataType dtype = is_float(dtype_of(scores.dtype())) ? scores.dtype() : DataType::FLOAT32;
  compute::reduce(ctx, formulas::accuracy{.hit = hits.flat(), .samples = hits.size()}, compute::only_axis(0),
                  {.share = ctx.output(share, dtype).flat(),
                   .correct = ctx.output(correct, DataType::INT32).flat(),
                   .total = ctx.output(total, DataType::INT32).flat()},
                  math_type(dtype_of(dtype)));
}

void auc(const Context& ctx, In scores, In labels, In positives, In negatives, Maybe weights, Text curve,
         int thresholds, int slides, Out out, Out positives_out, Out negatives_out) {
  if (curve != "ROC") fail(ErrorKind::kUnsupported, "only the curve 'ROC' is supported, not '{}'", curve);
  const int64_t bins = thresholds + 1, kept = (slides + 1) * bins;
  require(
      slides >= 0 && thresholds > 0 && std::min(positives.numel(), negatives.numel()) >= kept + (slides > 0 ? 1 : 0),
      "{} counts do not suit {} thresholds and {} slide_steps", positives.numel(), thresholds, slides);
  const View all = ctx.view(scores);
  const compute::RocCounts counts{.positives = ctx.output_from(positives_out, positives).flat(),
                                  .negatives = ctx.output_from(negatives_out, negatives).flat(),
                                  .thresholds = thresholds,
                                  .window = slides};
  // Only the first weight counts.
  compute::count_for_roc(ctx, counts, all.at(1, all.shape[1] - 1), ctx.view(labels).flat(),
                         weights ? Operand(ctx.view(*weights).flat().at(0, 0)) : Operand(1));
  compute::cast(ctx, compute::area_under_roc(ctx, counts, finest_float(ctx)),
                ctx.output(out, DataType::FLOAT64).flat());
}

// Sequences are padded rows with lengths, or else one column that a LoD divides.
compute::Sequences sequences_of(const Context& ctx, In tokens, Maybe lengths) {
  compute::Sequences result{.tokens = compute::with_dtype(ctx, ctx.view(tokens).flat(), DType::kInt64)};
  if (lengths) {
    require(tokens.dims().size() == 2 && lengths->numel() == tokens.dims()[0], "{} lengths do not fit shape {}",
            lengths->numel(), shape_of(tokens));
    result.longest = tokens.dims()[1];
    result.spans = ctx.temporary(DType::kInt64, {lengths->numel(), 2});
    compute::map(
        ctx, "length, i, room, faults => i * room, where(check_index(faults, length, room + 1, -1), length, 0)",
        {ctx.view(*lengths).flat(), Operand::index_along({lengths->numel()}, 0), result.longest, Operand::faults()},
        {result.spans.at(1, 0), result.spans.at(1, 1)}, DType::kInt64);
    return result;
  }
  require(!tokens.lod().empty() && std::cmp_less_equal(tokens.lod()[0].back(), tokens.numel()),
          "the lengths are missing");
  const std::vector<size_t>& ends = tokens.lod()[0];
  std::vector<Scalar> spans;
  for (size_t i = 1; i < ends.size(); ++i) {
    spans.insert(spans.end(), {ends[i - 1], ends[i] - ends[i - 1]});
    result.longest = std::max(result.longest, spans.back().to<int64_t>());
  }
  result.spans = ctx.temporary(DType::kInt64, {std::ssize(spans) / 2, 2});
  fill_with(ctx, result.spans, spans);
  return result;
}

void edit_distance(const Context& ctx, In guesses, In truths, Maybe guess_lengths, Maybe truth_lengths, bool normalized,
                   Out count, Out out) {
  const compute::Sequences a = sequences_of(ctx, guesses, guess_lengths), b = sequences_of(ctx, truths, truth_lengths);
  require(a.spans.shape == b.spans.shape, "{} sequences cannot be compared with {}", a.spans.shape[0],
          b.spans.shape[0]);
  fill_with(ctx, ctx.output(count, DataType::INT64), a.spans.shape[0]);
  compute::map(ctx, "edits, length => divided(edits, length)",
               {compute::edit_distances(ctx, a, b), normalized ? Operand(b.spans.at(1, 1)) : Operand(1)},
               {ctx.output(out, DataType::FLOAT32, {a.spans.shape[0], 1}).flat()}, DType::kFloat32);
}

const KernelGroup kMetricsKernels([](Registry& registry) {
  registry.add<"accuracy", accuracy>(kFloats | kIndices);
  registry.add<"auc", auc>(kTypes<DataType::FLOAT32>);
  registry.add<"edit_distance", edit_distance>(kTypes<DataType::FLOAT32>);
});

}  // namespace
}  // namespace paddle_opencl::plugin
