#include "compute/sequence/lattice.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/index/selection.h"
#include "compute/map/map.h"
#include "compute/sequence/alignments.formula.h"
#include "compute/sequence/lattice.cl.h"

namespace paddle_opencl::compute {
namespace {

enum class Method : uint8_t { kTransducer, kEditDistance, kViterbi };

constexpr int kSweepGroup = 64;

void sweep(const Target& target, Method method, DType dtype, const Arguments& arguments, int64_t groups,
           int64_t cells) {
  constexpr std::array kNames{"transducer", "edit_distance", "viterbi"};
  Program program{.kernel = kNames.at(static_cast<size_t>(method)),
                  .texts = {&source::lattice},
                  .config = config_for(target.capabilities(), math_type(dtype)),
                  .input = dtype,
                  .output = dtype,
                  .side = math_type(dtype),
                  .macros = {{"METHOD", static_cast<int>(method)}}};
  program.config.group = std::min(program.config.group, kSweepGroup);
  if (groups > 0)
    target.launch(program, {.groups = groups, .group_size = program.config.group, .work = cells * 8 * kWorkPerElement},
                  arguments);
}

}  // namespace

void transducer_loss(const Target& target, const View& scores, const Transcripts& transcripts, double fast_emit,
                     const View& loss, const View& gradient) {
  const auto [batch, time, places, classes] =
      std::array{scores.shape[0], scores.shape[1], scores.shape[2], scores.shape[3]};
  require(transcripts.blank >= 0 && transcripts.blank < classes, "blank is {}, but there are {} classes",
          transcripts.blank, classes);
  if (scores.empty()) return zero(target, loss);
  const Temporary sizes = target.temporary(DType::kInt64, {batch, 1, 1, 2});
  const View steps = sizes.at(3, 0), lengths = sizes.at(3, 1);
  map(target,
      formulas::transducer_sizes{.steps = transcripts.steps.flat(),
                                 .labels = transcripts.label_lengths.flat(),
                                 .most_steps = time,
                                 .places = places},
      {.steps = sizes.reshaped({batch, 2}).at(1, 0), .labels = sizes.reshaped({batch, 2}).at(1, 1)}, DType::kInt64);

  // The class of each cell's two moves.
  const Temporary chosen = target.temporary(DType::kInt64, {2, batch, 1, places});
  map(target, "blank => blank", {transcripts.blank}, {chosen});
  map(target, "label, u, length, blank => where(u < length, label, blank)",
      {transcripts.labels.sliced(1, 0, places - 1).unsqueezed(1), Operand::index_along({places - 1}, 0), lengths,
       transcripts.blank},
      {chosen.at(0, 1).sliced(2, 0, places - 1)}, DType::kInt64);
  const auto moves_in = [&](const View& all) {
    return select_along(target, all.unsqueezed(0), 4, chosen.unsqueezed(4), Negative::kIsFault);
  };
  const Temporary picked = target.temporary(scores.dtype, {2, batch, time, places});
  gather(target, moves_in(scores), picked.unsqueezed(4));
  const Temporary moves = with_dtype(target, picked, math_type(scores.dtype));

  // A further row lets every cell look at the next step.
  const Temporary storage = target.temporary(moves.dtype, {moves.size() + places});
  const View paths = storage.sliced(0, 0, moves.size()).reshaped(moves.shape), behind = paths.at(0, 1);
  zero(target, storage);
  Arguments arguments;
  arguments.read(moves.range()).add(moves.element_offset()).read(sizes.range()).add(sizes.element_offset());
  arguments.write(paths.range()).add(paths.element_offset()).add(batch).add(time).add(places);
  sweep(target, Method::kTransducer, moves.dtype, arguments, 2 * batch, paths.size());

  const auto further = [&](int64_t cells) {
    return storage.sliced(0, behind.size() + cells, behind.size()).reshaped(behind.shape);
  };
  const View total = behind.sliced(1, 0, 1).sliced(2, 0, 1);
  map(target, "total => -total", {total}, {loss.reshaped(total.shape)});
  map(target,
      formulas::transducer_grad{.alpha = paths.at(0, 0),
                                .blank = moves.at(0, 0),
                                .label = moves.at(0, 1),
                                .beta_later = further(places),
                                .beta_next = further(1),
                                .log_likelihood = total,
                                .t = Operand::index_along(behind.shape, 1),
                                .u = Operand::index_along(behind.shape, 2),
                                .steps = steps,
                                .labels = lengths,
                                .boost = 1 + fast_emit},
      {.dblank = picked.at(0, 0), .dlabel = picked.at(0, 1)});
  map(target, "c, blank, waits, label, emits => where(c == blank, waits, 0) + where(c == label, emits, 0)",
      {Operand::index_along({classes}, 0), transcripts.blank, picked.at(0, 0).unsqueezed(3),
       chosen.at(0, 1).unsqueezed(3), picked.at(0, 1).unsqueezed(3)},
      {gradient}, moves.dtype);
}

Temporary edit_distances(const Target& target, const Sequences& a, const Sequences& b) {
  const int64_t count = a.spans.shape[0];
  Temporary distances = target.temporary(DType::kInt32, {count});
  const Temporary recent = target.temporary(DType::kInt32, {count, 3, a.longest + 1});
  Arguments arguments;
  for (const Temporary* each : {&a.tokens, &a.spans, &b.tokens, &b.spans})
    arguments.read(each->range()).add(each->element_offset());
  arguments.write(recent.range())
      .add(recent.element_offset())
      .add(a.longest + 1)
      .write(distances.range())
      .add(distances.element_offset());
  sweep(target, Method::kEditDistance, DType::kInt32, arguments, count, count * a.longest * b.longest);
  return distances;
}

void viterbi(const Target& target, const View& emissions, const View& transitions, const View& steps, bool with_ends,
             const View& scores, const View& paths) {
  if (emissions.empty()) return zero(target, scores);
  const Temporary best = target.temporary(math_type(emissions.dtype), emissions.shape);
  Arguments arguments;
  for (const View& each : {emissions, transitions, steps}) arguments.read(each.range()).add(each.element_offset());
  for (const View& each : {View(best), scores, paths}) arguments.write(each.range()).add(each.element_offset());
  arguments.add(emissions.shape[1]).add(emissions.shape[2]).add(paths.shape[1]).add(static_cast<int>(with_ends));
  sweep(target, Method::kViterbi, emissions.dtype, arguments, emissions.shape[0],
        emissions.size() * emissions.shape[2]);
}

}  // namespace paddle_opencl::compute
