#include "compute/copy/cast.h"
#include "compute/index/histogram.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/scan.h"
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
  compute::reduce(
      ctx,
      "int hit, int n => int hits = SUM(hit); int all = n; divided(CONVERT(S, hits), CONVERT(S, max(n, 1))), hits, all",
      {hits.flat(), hits.size()}, compute::only_axis(0),
      {.per_row = {ctx.output(share, dtype).flat(), ctx.output(correct, DataType::INT32).flat(),
                   ctx.output(total, DataType::INT32).flat()}},
      math_type(dtype_of(dtype)));
}

// The counts of each class by threshold. With `slides` they are kept for each of the last so many batches, then as
// their sum, and last comes the number of batches.
void auc(const Context& ctx, In scores, In labels, In positives, In negatives, Maybe weights, Text curve,
         int thresholds, int slides, Out out, Out positives_out, Out negatives_out) {
  if (curve != "ROC") fail(ErrorKind::kUnsupported, "only the curve 'ROC' is supported, not '{}'", curve);
  const int64_t bins = thresholds + 1, kept = (slides + 1) * bins;
  require(
      slides >= 0 && thresholds > 0 && std::min(positives.numel(), negatives.numel()) >= kept + (slides > 0 ? 1 : 0),
      "{} counts do not suit {} thresholds and {} slide_steps", positives.numel(), thresholds, slides);
  const View all = ctx.view(scores);
  const Temporary chosen = ctx.temporary(DType::kInt64, {all.shape[0]}),
                  counts = ctx.temporary(DType::kInt64, {2, bins});
  // A first weight of 0 marks a batch that does not count.
  compute::map(ctx,
               "x, label, n, weight => where((label >= 0) & (weight != 0), where((x >= 0) & (x <= 1), floor(x * n) + "
               "where(label > 0, 0, n + 1), -2), -1)",
               {all.at(1, all.shape[1] - 1), ctx.view(labels).flat(), thresholds,
                weights ? Operand(ctx.view(*weights).flat().at(0, 0)) : Operand(1)},
               {chosen});
  compute::histogram(ctx, compute::unless_ignored(ctx, chosen, -1, 2 * bins), std::nullopt, counts.flat());
  const std::array states{ctx.output_from(positives_out, positives).flat(),
                          ctx.output_from(negatives_out, negatives).flat()};
  const auto total = [&](int i) { return states.at(i).sliced(0, kept - bins, bins); };
  for (int i = 0; i < 2; ++i) {
    if (slides == 0) {
      compute::add(ctx, total(i), counts.at(0, i), total(i));
      continue;
    }
    const View recent = states.at(i).sliced(0, 0, kept - bins).reshaped({slides, bins}),
               batches = states.at(i).at(0, kept);
    compute::reduce(
        ctx,
        "old, counts, slot, batches, slides => total = SUM(where(slot == modulo(batches, slides), counts, old));"
        "where(slot == modulo(batches, slides), counts, old), total",
        {recent, counts.at(0, i), Operand::index_along(recent.shape, 0), batches, slides}, compute::only_axis(0),
        {.per_element = {recent}, .per_row = {total(i).unsqueezed(0)}});
    compute::map(ctx, "n => n + 1", {batches}, {batches});
  }
  const Temporary above = ctx.temporary(DType::kInt64, {bins}), area = ctx.temporary(finest_float(ctx), {1});
  compute::running_sum(ctx, {.exclusive = true, .reverse = true}, total(0).around(0), above.around(0));
  compute::reduce(ctx,
                  "above, yes, no => area = SUM(no * (above + yes / 2)), a = SUM(yes), b = SUM(no); where(area == 0, "
                  "0, area / a / b)",
                  {above, total(0), total(1)}, compute::only_axis(0), {.per_row = {area}}, area.dtype);
  compute::cast(ctx, area, ctx.output(out, DataType::FLOAT64).flat());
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
        ctx, "length, i, room, faults => i * room, where(check_index(faults, length, room + 1, C(-1)), length, 0)",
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
