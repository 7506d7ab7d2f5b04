#include "compute/moe/experts.h"

#include "compute/copy/cast.h"
#include "compute/copy/copy.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/ranking/argsort.h"
#include "compute/sort/search.h"

namespace paddle_opencl::compute {

Dispatch dispatch_tokens(const Target& target, const View& chosen, int64_t experts, int64_t capacity, bool padded) {
  const auto integers = [&](const Dims& shape) { return target.temporary(DType::kInt64, shape); };
  const Temporary wishes = integers({chosen.shape[1], chosen.shape[0]});
  cast(target, chosen.swapped(0, 1), wishes);
  const Temporary order = argsort(target, wishes.flat(), 0);
  const Temporary queue = integers(order.shape);
  gather(target, select_along(target, wishes.flat(), 0, order), queue);

  const Temporary numbers = integers({experts});
  map(target, "i => i", {Operand::index_along(numbers.shape, 0)}, {numbers});
  Dispatch result{.slots = integers(wishes.shape), .ends = integers({experts})};
  search_sorted(target, queue, numbers, true, result.ends);

  const Temporary slots = integers(queue.shape);
  search_sorted(target, queue, queue, false, slots);
  map(target,
      "first, i, expert, capacity, padded => where(i - first >= capacity, -1, where(padded != 0, expert * capacity + i "
      "- first, i))",
      {slots, Operand::index_along(queue.shape, 0), queue, capacity, padded}, {slots});
  scatter(target, select_along(target, result.slots.flat(), 0, order), slots, {.distinct = true});
  return result;
}

}  // namespace paddle_opencl::compute
