#include "compute/sequence/ctc.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/normalization/softmax.h"
#include "compute/reduce/reduce.h"
#include "compute/sequence/alignments.formula.h"
#include "compute/sequence/ctc.cl.h"
#include "compute/sequence/ctc_params.cl.h"

// The forward-backward algorithm of Graves et al. (2006), in logarithms. A transcript's states are its labels, with a
// blank before each and after the last.

namespace paddle_opencl::compute {
namespace {

constexpr int kGroup = 64;

// The log-probabilities [direction, time, batch, state] of all paths up to and including each step, in the order of
// each direction's steps.
Temporary sweep(const Target& target, const View& emissions, const View& states, const View& last_states,
                const View& lengths) {
  const auto [time, batch, count] = std::array{emissions.shape[0], emissions.shape[1], emissions.shape[2]};
  const Temporary paths = target.temporary(emissions.dtype, {2, batch, time + 1, count + 4});
  const Temporary steps = target.temporary(DType::kInt64, lengths.shape);
  cast(target, lengths, steps);
  Program program{.kernel = "ctc",
                  .texts = {&source::maths, &source::ctc_params, &source::ctc},
                  .config = config_for(target.capabilities(), emissions.dtype),
                  .input = emissions.dtype,
                  .output = emissions.dtype};
  program.config.group = std::min(program.config.group, kGroup);
  Arguments arguments;
  for (const View& each : {emissions, states, last_states, View(steps)}) arguments.read(each.range());
  arguments.write(paths.range())
      .add(CtcParams{.emissions = emissions.element_offset(),
                     .states = states.element_offset(),
                     .last_states = last_states.element_offset(),
                     .steps = steps.element_offset(),
                     .paths = paths.element_offset(),
                     .time = time,
                     .batch = batch,
                     .count = count});
  target.launch(program,
                {.groups = 2 * batch, .group_size = program.config.group, .work = paths.size() * 8 * kWorkPerElement},
                arguments);
  return {paths.sliced(2, 1, time).sliced(3, 2, count).swapped(1, 2), paths.owner};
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
  const Temporary last_states = mapped(target,
                                       formulas::ctc_last_state{.labels = transcripts.label_lengths.unsqueezed(1),
                                                                .most_labels = longest,
                                                                .steps = steps,
                                                                .most_steps = time},
                                       DType::kInt64, DType::kInt64);
  const Temporary states = target.temporary(DType::kInt64, {batch, 2 * longest + 5});
  map(target, "blank => blank", {transcripts.blank}, {states});
  map(target, "label, i, last, blank => where(2 * i < last, label, blank)",
      {transcripts.labels, Operand::index_along({longest}, 0), last_states, transcripts.blank},
      {states.sliced(1, 3, longest, 2)}, DType::kInt64);

  const Temporary scores = target.temporary(math_type(logits.dtype), logits.shape);
  log_softmax(target, logits, 2, scores);
  const Selection emitted =
      select_along(target, scores, 2, states.sliced(1, 2, 2 * longest + 1).unsqueezed(0), Negative::kIsFault);
  const Temporary emissions = gathered(target, emitted);
  const Temporary paths = sweep(target, emissions, states, last_states, steps);
  const View ahead = paths.at(0, 0);
  const View behind = paths.at(0, 1).flipped(0);

  const Temporary total = target.temporary(scores.dtype, {batch, 1});
  reduce(target, formulas::ctc_total{.beta = behind.at(0, 0).sliced(1, 0, std::min<int64_t>(longest + 1, 2))},
         only_axis(1), {.log_likelihood = total, .loss = loss.unsqueezed(1)});
  map(target, "emission, a, b, total => where(isinf(a) | isinf(b), 0, -exp(a + b - emission - total))",
      {emissions, ahead, behind, total}, {emissions});
  map(target, "x => exp(x)", {scores}, {scores});
  scatter(target, emitted, emissions, {.merge = Merge::kSum});
  map(target, "x, total, long t, long steps => where(mask(t < steps) & ~isinf(total), x, 0)",
      {scores, total, Operand::index_along(logits.shape, 0), steps}, {gradient});
}

}  // namespace paddle_opencl::compute
