#include "compute/gemm/grouped.h"

#include "compute/copy/copy.h"
#include "compute/gemm/multiply.h"

namespace paddle_opencl::compute {
namespace {

// One axis, with its strides in a, b and c.
gemm::Range range_of(int64_t size, int64_t a, int64_t b, int64_t c) {
  return gemm::make_range({{.size = size, .strides = {a, b, c, c}}});
}

void run(const Target& target, const gemm::Problem& problem) {
  if (problem.a.empty() || problem.b.empty()) {
    zero(target, problem.c);
  } else {
    gemm::multiply(target, problem);
  }
}

}  // namespace

void multiply_groups(const Target& target, const RowGroups& groups, const View& x, const View& weights,
                     const View& out) {
  run(target, {.batch = range_of(weights.shape[0], 0, weights.strides[0], 0),
               .m = range_of(groups.longest, x.strides[0], 0, out.strides[0]),
               .n = range_of(out.shape[1], 0, weights.strides[2], 1),
               .k = range_of(x.shape[1], x.strides[1], weights.strides[1], 0),
               .a = x,
               .b = weights,
               .c = out,
               .ragged = {.range = RAGGED_M, .parts = groups.parts}});
}

void sum_within_groups(const Target& target, const RowGroups& groups, const View& x, const View& y, const View& out) {
  run(target, {.batch = range_of(out.shape[0], 0, 0, out.strides[0]),
               .m = range_of(out.shape[1], x.strides[1], 0, out.strides[1]),
               .n = range_of(out.shape[2], 0, y.strides[1], 1),
               .k = range_of(groups.longest, x.strides[0], y.strides[0], 0),
               .a = x,
               .b = y,
               .c = out,
               .ragged = {.range = RAGGED_K, .parts = groups.parts}});
}

}  // namespace paddle_opencl::compute
