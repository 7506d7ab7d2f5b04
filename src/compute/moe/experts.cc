#include "compute/moe/experts.h"

#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/moe/experts.formula.h"
#include "compute/ranking/groups.h"
#include "compute/scan/scan.h"

namespace paddle_opencl::compute {
namespace {

Temporary integers(const Target& target, const Dims& shape) { return target.temporary(DType::kInt64, shape); }

// Of the expert that each choice names, or 0.
Temporary of_expert(const Target& target, const View& by_expert, const View& chosen) {
  Temporary found = integers(target, chosen.shape);
  gather(target, select_block(target, by_expert, 0, std::array{chosen}, Negative::kSelectsNothing), found);
  return found;
}

}  // namespace

Dispatch dispatch_tokens(const Target& target, const View& chosen, int64_t experts, int64_t capacity, bool padded) {
  const View wishes = padded ? chosen.swapped(0, 1) : chosen;
  const Groups queues = group_by(target, wishes, experts, Negative::kIsFault);
  const Temporary found = ranks_and_places(target, queues);
  Dispatch result{.slots = integers(target, {chosen.shape[1], chosen.shape[0]}),
                  .ends = {queues.starts.sliced(0, 1, experts), queues.starts.owner}};
  map(target,
      formulas::expert_slot{.rank = found.at(0, 0).reshaped(wishes.shape),
                            .place = found.at(0, 1).reshaped(wishes.shape),
                            .expert = wishes,
                            .capacity = capacity,
                            .padded = padded},
      {.slot = padded ? View(result.slots) : result.slots.swapped(0, 1)});
  return result;
}

LocalDispatch dispatch_locally(const Target& target, const View& chosen, const LocalExperts& local) {
  LocalDispatch result{.slots = integers(target, chosen.shape),
                       .wanted = integers(target, {local.experts}),
                       .filled = integers(target, {local.experts})};
  const View wishes = chosen.swapped(0, 1);
  const Groups queues = group_by(target, wishes, local.experts, Negative::kIsFault);
  count_members(target, queues, result.wanted);
  const Temporary taken = integers(target, chosen.shape);
  map(target,
      formulas::local_expert{.rank = ranks_and_places(target, queues).at(0, 0).reshaped(wishes.shape),
                             .expert = wishes,
                             .queue_length = of_expert(target, result.wanted, wishes),
                             .first = local.first,
                             .end = local.end,
                             .capacity = local.capacity,
                             .keeps_last = local.keeps_last},
      {.expert = taken.swapped(0, 1)});

  const Groups rows = group_by(target, taken, local.experts, Negative::kSelectsNothing);
  count_members(target, rows, result.filled);
  result.rows = {rows.starts.sliced(0, local.experts, 1), rows.starts.owner};
  const Temporary found = ranks_and_places(target, rows);
  map(target,
      formulas::local_slot{.rank = found.at(0, 0),
                           .place = found.at(0, 1),
                           .expert = taken.flat(),
                           .first = local.first,
                           .capacity = local.capacity,
                           .padded = local.padded},
      {.slot = result.slots.flat()});
  return result;
}

Temporary dispatch_all(const Target& target, const View& chosen, int64_t experts, const Output& sizes,
                       int64_t alignment) {
  const Groups queues = group_by(target, chosen, experts, Negative::kSelectsNothing);
  const Temporary counted = integers(target, {experts});
  if (!sizes) count_members(target, queues, counted);
  const Temporary room = integers(target, {experts});
  map(target, "size, unit => (size + unit - 1) / unit * unit", {sizes.value_or(counted), alignment}, {room});
  const Temporary starts = integers(target, {experts});
  running_sum(target, {.exclusive = true}, room.around(0), starts.around(0));
  Temporary slots = integers(target, chosen.shape);
  map(target, "rank, start, room, faults => where(check_index(faults, rank, room, rank >= 0), start + rank, -1)",
      {ranks_and_places(target, queues).at(0, 0).reshaped(chosen.shape), of_expert(target, starts, chosen),
       of_expert(target, room, chosen), Operand::faults()},
      {slots});
  return slots;
}

Temporary by_row(const Target& target, const View& slots, const Operand& numbers, int64_t rows, int64_t otherwise) {
  Temporary result = integers(target, {rows});
  const Temporary values = integers(target, slots.shape);
  map(target, "i => i", {otherwise}, {result});
  map(target, "i => i", {numbers}, {values}, DType::kInt64);
  scatter(target, select_block(target, result, 0, std::array{slots}, Negative::kSelectsNothing), values,
          {.distinct = true});
  return result;
}

}  // namespace paddle_opencl::compute
