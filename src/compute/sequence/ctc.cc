#include "compute/sequence/ctc.h"

#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.h"
#include "compute/reduce/reduce.h"

// The forward-backward algorithm of Graves et al. (2006), in logarithms. A transcript's states are its labels, with a
// blank before each and after the last.

namespace paddle_opencl::compute {
namespace {

// The log-probability [time, batch, state] of all paths up to and including each step, from the state `start`. A path
// stays, moves on by one, or skips a blank between different labels.
Temporary sweep(const Target& target, const View& emissions, const View& states, const Operand& start,
                const View& steps, bool backwards) {
  const auto [time, batch, count] = std::array{emissions.shape[0], emissions.shape[1], emissions.shape[2]};
  // Two impossible states lie on either side, and one step before.
  const Temporary padded = target.temporary(emissions.dtype, {time + 1, batch, count + 4});
  const auto paths = [&](int64_t row, int64_t back) {
    return padded.at(0, row).sliced(1, backwards ? 2 + back : 2 - back, count);
  };
  map(target, "never => never", {-std::numeric_limits<double>::infinity()}, {padded}, padded.dtype);
  map(target, "long state, long start => where(mask(state == start), 0, -INFINITY)",
      {Operand::index_along({count}, 0), start}, {paths(0, 0)}, padded.dtype);
  for (int64_t row = 0; row < time; ++row) {
    const int64_t t = backwards ? time - 1 - row : row;
    map(target,
        "stay, step, skip, emission, long label, long other, long t, long steps =>"
        "jump = where(mask(label == other), -INFINITY, skip), top = larger(larger(stay, step), jump);"
        "shift = where(isinf(top), 0, top);"
        "where(mask(t < steps), log(exp(stay - shift) + exp(step - shift) + exp(jump - shift)) + shift + emission, "
        "stay)",
        {paths(row, 0), paths(row, 1), paths(row, 2), emissions.at(0, t), states.sliced(1, 2, count),
         states.sliced(1, backwards ? 4 : 0, count), t, steps},
        {paths(row + 1, 0)});
  }
  const View by_time = padded.sliced(0, 1, time).sliced(2, 2, count);
  return {backwards ? by_time.flipped(0) : by_time, padded.owner};
}

}  // namespace

void ctc(const Target& target, const View& logits, const Transcripts& transcripts, const View& loss,
         const View& gradient) {
  const auto [time, batch, classes] = std::array{logits.shape[0], logits.shape[1], logits.shape[2]};
  require(transcripts.blank >= 0 && transcripts.blank < classes, "blank is {}, but there are {} classes",
          transcripts.blank, classes);
  if (logits.empty()) {
    zero(target, loss);
    return;
  }
  const int64_t longest = transcripts.labels.shape[1];
  const View steps = transcripts.steps.unsqueezed(1);
  const Temporary last_states = target.temporary(DType::kInt64, {batch, 1});
  map(target,
      "length, longest, steps, time, faults => checked = check_index(faults, steps, time + 1, C(-1));"
      "where(checked & check_index(faults, length, longest + 1, C(-1)), 2 * length, 0)",
      {transcripts.label_lengths.unsqueezed(1), longest, steps, time, Operand::faults()}, {last_states}, DType::kInt64);
  const Temporary states = target.temporary(DType::kInt64, {batch, 2 * longest + 5});
  map(target, "blank => blank", {transcripts.blank}, {states});
  map(target, "label, i, last, blank => where(2 * i < last, label, blank)",
      {transcripts.labels, Operand::index_along({longest}, 0), last_states, transcripts.blank},
      {states.sliced(1, 3, longest, 2)}, DType::kInt64);

  const Temporary scores = target.temporary(math_type(logits.dtype), logits.shape);
  log_softmax(target, logits, 2, scores);
  const Selection emitted =
      select_along(target, scores, 2, states.sliced(1, 2, 2 * longest + 1).unsqueezed(0), Negative::kIsFault);
  const Temporary emissions = target.temporary(scores.dtype, emitted.shape());
  gather(target, emitted, emissions);
  const Temporary ahead = sweep(target, emissions, states, 0, steps, false);
  const Temporary behind = sweep(target, emissions, states, last_states, steps, true);

  const Temporary total = target.temporary(scores.dtype, {batch, 1});
  reduce(target,
         "x => top = MAX(x); sum = SUM(exp(x - top)); where(isinf(top), top, log(sum) + top), where(isinf(top), 0, "
         "-log(sum) - top)",
         {behind.at(0, 0).sliced(1, 0, std::min<int64_t>(longest + 1, 2))}, only_axis(1),
         {.per_row = {total, loss.unsqueezed(1)}});
  map(target, "emission, a, b, total => where(isinf(a) | isinf(b), 0, -exp(a + b - emission - total))",
      {emissions, ahead, behind, total}, {emissions});
  map(target, "x => exp(x)", {scores}, {scores});
  scatter(target, emitted, emissions, {.merge = Merge::kSum});
  map(target, "x, total, long t, long steps => where(mask(t < steps) & ~isinf(total), x, 0)",
      {scores, total, Operand::index_along(logits.shape, 0), steps}, {gradient});
}

}  // namespace paddle_opencl::compute
