#include "compute/scan/nonzero.h"

#include "compute/copy/cast.h"
#include "compute/core/program.h"
#include "compute/map/map.h"
#include "compute/scan/nonzero.cl.h"
#include "compute/scan/nonzero_params.cl.h"
#include "compute/scan/scan.h"

namespace paddle_opencl::compute {
namespace {

static_assert(NONZERO_RANK == kMaxRank);
constexpr int kWidth = 16;

int64_t chunk_for(const Target& target) { return target.capabilities().cpu_style() ? 2048 : kWidth; }

}  // namespace

Nonzeros::Nonzeros(const Target& target, const View& x)
    : target_(target),
      flags_(with_dtype(target, x.flat(), DType::kBool)),
      ends_(target.temporary(DType::kInt64, {ceil_div(x.size(), chunk_for(target))})) {
  if (x.empty()) return;
  launch(true, flags_.shape, ends_);
  running_sum(target, {}, ends_.around(0), ends_.around(0));
  count_ = target.read(ends_.at(0, ends_.size() - 1));
}

void Nonzeros::write(const Dims& shape, const View& to) const {
  if (!to.empty()) launch(false, shape, to);
}

void Nonzeros::launch(bool counts, const Dims& shape, const View& to) const {
  Program program{.kernel = "nonzero",
                  .texts = {&source::nonzero_params, &source::nonzero},
                  .config = config_for(target_.capabilities(), DType::kInt32, flags_.size()),
                  .input = DType::kBool,
                  .output = DType::kInt32};
  program.config.width = kWidth;
  NonzeroParams params{.flags = flags_.element_offset(),
                       .ends = ends_.element_offset(),
                       .found = to.element_offset(),
                       .length = flags_.size(),
                       .chunk = chunk_for(target_),
                       .rank = shape.size()};
  std::ranges::reverse_copy(shape, std::begin(params.sizes));
  Arguments arguments;
  arguments.read(flags_.range()).read_or_write(ends_.range(), counts).write(to.range());
  arguments.add(params).add<int64_t>(counts ? 1 : 0);
  const int64_t tasks = counts || program.config.cpu_style() ? ends_.size() : flags_.size();
  run_tasks(target_, program, arguments, tasks, flags_.size() * (counts ? 1 : 8));
}

Temporary nonzero_positions(const Target& target, const View& x) {
  const Nonzeros nonzeros(target, x);
  Temporary positions = target.temporary(DType::kInt64, {nonzeros.count()});
  nonzeros.write({x.size()}, positions);
  return positions;
}

Temporary nonzero_coordinates(const Target& target, const View& x) {
  const Nonzeros nonzeros(target, x);
  Temporary coordinates = target.temporary(DType::kInt64, {nonzeros.count(), x.rank()});
  nonzeros.write(x.shape, coordinates);
  return coordinates;
}

Temporary coordinates_of(const Target& target, const View& positions, const Dims& shape) {
  const Temporary by_axis = target.temporary(DType::kInt64, {shape.size(), positions.size()});
  for (int axis = 0; axis < shape.size(); ++axis) {
    map(target, "position, stride, size => position / stride % size",
        {positions, dense_strides(shape)[axis], shape[axis]}, {by_axis.at(0, axis)});
  }
  return {by_axis.swapped(0, 1), by_axis.owner};
}

}  // namespace paddle_opencl::compute
