#include "compute/pooling/blocks.h"

#include "compute/core/program.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/pooling/block_pool.cl.h"
#include "compute/pooling/blocks_params.cl.h"

namespace paddle_opencl::compute {
namespace {

// Each has a program.
constexpr int64_t kWidest = 4;
constexpr int64_t kTallest = 16;

BlocksImage image_of(const View& view) {
  return {.offset = view.element_offset(), .plane = view.shape[2] * view.shape[3], .row = view.shape[3]};
}

void launch(const Target& target, bool shrinks, const View& small, const View& large, double divisor) {
  const Program program{.kernel = "block_pool",
                        .texts = {&source::maths, &source::blocks_params, &source::block_pool},
                        .config = config_for(target.capabilities(), math_type(small.dtype), large.size()),
                        .input = small.dtype,
                        .output = small.dtype,
                        .macros = {{"SHRINKS", shrinks}, {"WIDTH", large.shape[3] / small.shape[3]}}};
  const int64_t piece = program.config.cpu_style() ? small.shape[3] : program.config.width;
  const BlocksParams params{.small = image_of(small),
                            .large = image_of(large),
                            .rows = small.shape[2],
                            .columns = small.shape[3],
                            .height = large.shape[2] / small.shape[2],
                            .piece = piece,
                            .pieces = ceil_div(small.shape[3], piece)};
  Arguments arguments;
  arguments.read((shrinks ? large : small).range()).write((shrinks ? small : large).range()).add(params);
  add_number(arguments, program.config.math, divisor);
  run_tasks(target, program, arguments, small.size() / small.shape[3] * params.pieces, 2 * large.size());
}

}  // namespace

bool are_blocks(const View& small, const View& large) {
  const auto multiple = [&](int axis, int64_t most) {
    return large.shape[axis] % small.shape[axis] == 0 && large.shape[axis] <= most * small.shape[axis];
  };
  return small.rank() == 4 && is_float(small.dtype) && small.dtype == large.dtype && !small.empty() && !large.empty() &&
         small.dense() && large.dense() && multiple(2, kTallest) && multiple(3, kWidest);
}

void shrink_blocks(const Target& target, const View& large, double divisor, const View& small) {
  launch(target, true, small, large, divisor);
}

void repeat_blocks(const Target& target, const View& small, double divisor, const View& large) {
  launch(target, false, small, large, divisor);
}

}  // namespace paddle_opencl::compute
