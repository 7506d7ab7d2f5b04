#include "compute/attention/rope.h"

#include <cmath>

#include "compute/attention/rope.formula.h"
#include "compute/copy/copy.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {

void rotate(const Target& target, const Rotation& rotation, const View& x, const View& out, bool transposed) {
  if (out.empty()) return;
  const int last = x.rank() - 1;
  const int64_t rotated = rotation.cosines.shape.back() * (rotation.by_pair ? 2 : 1);
  const int64_t blocks = rotation.blocks > 0 ? rotation.blocks : rotated / 2;
  require(rotated > 0 && rotated <= x.shape[last] && rotated % (2 * std::max<int64_t>(blocks, 1)) == 0,
          "cannot rotate {} of {} features in pairs", rotated, x.shape[last]);
  const auto half = [&](const View& view, int which) {
    return view.with_rank(last + 1).sliced(last, 0, rotated).split(last, blocks).split(last + 1, 2).at(last + 1, which);
  };
  const auto table = [&](const View& view, int which) {
    return rotation.by_pair ? view.with_rank(last + 1).split(last, blocks) : half(view, which);
  };
  const int mine = transposed ? 1 : 0;
  // A map's vectors run along the features if those are neighbours in the result, and more than three.
  if (rotation.blocks == 0 && !rotation.by_pair && out.strides[last] == 1 && rotated > 3) {
    map(target,
        formulas::rotate_neighbours{
            .x = x.sliced(last, 0, rotated), .cos = rotation.cosines, .sin = rotation.sines, .back = mine},
        {.y = out.sliced(last, 0, rotated)});
  } else {
    map(target,
        formulas::rotate_pair{.a = half(x, 0),
                              .b = half(x, 1),
                              .cos_a = table(rotation.cosines, 0),
                              .cos_b = table(rotation.cosines, 1),
                              .sin_a = table(rotation.sines, mine),
                              .sin_b = table(rotation.sines, 1 - mine),
                              .direction = transposed ? -1 : 1},
        {.a = half(out, 0), .b = half(out, 1)});
  }
  const int64_t rest = x.shape[last] - rotated;
  copy(target, x.sliced(last, rotated, rest), out.sliced(last, rotated, rest));
}

Temporary rotation_tables(const Target& target, DType dtype, int64_t positions, int64_t features, double base) {
  Temporary tables = target.temporary(dtype, {2, positions, features});
  const Dims shape{positions, features};
  // Late positions multiply the error of a frequency.
  map(target,
      formulas::rope_table{.position = Operand::index_along(shape, 0),
                           .feature = Operand::index_along(shape, 1),
                           .rate = -std::log(base) / static_cast<double>(features)},
      {.cos = tables.at(0, 0), .sin = tables.at(0, 1)},
      target.capabilities().float64 ? DType::kFloat64 : DType::kFloat32);
  return tables;
}

}  // namespace paddle_opencl::compute
