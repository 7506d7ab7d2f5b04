#include "compute/gemm/contract.h"

#include "compute/copy/copy.h"
#include "compute/gemm/cpu.cl.h"
#include "compute/gemm/gpu.cl.h"
#include "compute/gemm/problem.cl.h"
#include "compute/gemm/problem.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace gemm {
namespace {

// A fourth operand while planning: a dense tensor of c's shape, for partial sums.
constexpr int kPartial = 3;

struct Loops {
  Axes batch, m, n, k;
};

Loops classify(const View& a, const View& b, const View& c, const View& partial) {
  const int rank = c.rank();
  const Dims shape = broadcast_shapes(a.shape, b.shape);
  require(shape.size() == rank && broadcast_shapes(shape, c.shape) == shape, "{} times {} cannot be summed into {}",
          a.shape, b.shape, c.shape);
  Loops loops;
  for (int i = 0; i < rank; ++i) {
    Axes* role = &loops.batch;
    if (a.shape[i] == 1) role = &loops.n;
    if (b.shape[i] == 1) role = &loops.m;
    if (c.shape[i] == 1) role = &loops.k;
    role->push_back({.size = shape[i],
                     .strides = {broadcast_stride(a, i, rank), broadcast_stride(b, i, rank),
                                 broadcast_stride(c, i, rank), broadcast_stride(partial, i, rank)}});
  }
  return loops;
}

int64_t least_spacing(const Axes& axes, int operand) {
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const Axis& axis : axes) least = std::min(least, spacing(axis, operand));
  return least;
}

Range make_range(const Axes& loops, int lead) {
  const Axes axes = simplified(loops, lead);
  if (axes.size() > kRangeRank) fail(ErrorKind::kUnsupported, "too many separate axes for a matrix product");
  Range range{.count = count(axes), .rank = axes.size()};
  for (int i = 0; i < axes.size(); ++i) {
    range.size[i] = axes[i].size;
    for (const int operand : {kA, kB, kC}) range.stride[operand][i] = axes[i].strides[operand];
  }
  return range;
}

// How many of a range's first elements are neighbours in an operand, forwards.
int64_t run_length(const Range& range, int operand) {
  int64_t run = 1;
  for (int i = 0; i < range.rank && range.stride[operand][i] == run; ++i) run *= range.size[i];
  return run;
}

Problem make_problem(const Loops& loops, const View& a, const View& b) {
  Problem problem{.batch = make_range(loops.batch, kC),
                  .m = make_range(loops.m, kC),
                  .n = make_range(loops.n, kC),
                  .k = make_range(loops.k, kA),
                  .offset = {a.element_offset(), b.element_offset(), 0},
                  .end = {a.highest() + 1, b.highest() + 1}};
  problem.along_k = {run_length(problem.k, kA) >= run_length(problem.m, kA) ? 1 : 0,
                     run_length(problem.k, kB) > run_length(problem.n, kB) ? 1 : 0};
  return problem;
}

// Sends the result to the partial sums, keeping the order of the loops.
void redirect(Problem& problem, const Loops& loops) {
  for (const auto& [range, axes] :
       {std::pair(&problem.batch, &loops.batch), std::pair(&problem.m, &loops.m), std::pair(&problem.n, &loops.n)}) {
    const Axes merged = simplified(*axes, kC);
    for (int i = 0; i < merged.size(); ++i) range->stride[kC][i] = merged[i].strides[kPartial];
  }
}

void contract_complex(const Target& target, const View& a, const View& b, const View& c) {
  Operands products;
  std::array<Temporary, 4> storage;
  for (const View& left : {a.real(), a.imaginary()}) {
    for (const View& right : {b.real(), b.imaginary()}) {
      const View& product = storage.at(products.size()) = target.temporary(left.dtype, c.shape);
      contract(target, left, right, product);
      products.push_back(product);
    }
  }
  map(target, "rr, ri, ir, ii => complex_of(rr - ii, ri + ir)", products, {c});
}

}  // namespace

Source Variant::source() const {
  return {.kernel_name = "gemm",
          .text = fmt::format(
              "{}#define RANGE_RANK {}\n#define TILE {}\n#define A_ALONG_K {:d}\n#define B_ALONG_K {:d}\n{}{}",
              prelude(dialect, input, output), kRangeRank, tile, along_k[kA], along_k[kB], source::problem,
              dialect.cpu_shaped() ? source::cpu : source::gpu)};
}

}  // namespace gemm

void contract(const Target& target, const View& a, const View& b, const View& c) {
  using namespace gemm;
  require(a.dtype == b.dtype && (c.dtype == a.dtype || c.dtype == working_type(a.dtype)),
          "cannot multiply {} and {} into {}", info(a.dtype).name, info(b.dtype).name, info(c.dtype).name);
  if (a.empty() || b.empty() || c.empty()) {
    zero(target, c);
    return;
  }
  if (is_complex(c.dtype)) {
    contract_complex(target, a, b, c);
    return;
  }
  if (overlap(a, c) || overlap(b, c)) {
    const Temporary aside = target.temporary(c.dtype, c.shape);
    contract(target, a, b, aside);
    copy(target, aside, c);
    return;
  }

  View partial = c;
  partial.strides = dense_strides_like(c, c.shape);
  const Loops loops = classify(a, b, c, partial);
  // Vectors run along n, so that must be the way that c lies.
  if (least_spacing(loops.m, kC) < least_spacing(loops.n, kC)) {
    contract(target, b, a, c);
    return;
  }

  const Capabilities& device = target.capabilities();
  Problem problem = make_problem(loops, a, b);
  const int64_t reach = std::max({reach_of(a), reach_of(b), reach_of(c)});
  Variant variant{.dialect = dialect_for(device, math_type(c.dtype), reach), .input = a.dtype, .output = c.dtype};
  int64_t local_memory = 0;
  if (device.cpu_shaped()) {
    local_memory = plan_for_cpu(device, problem, variant);
  } else {
    plan_for_gpu(device, problem, variant);
  }

  // The CPU shape adds each block of k to c, which must not round in between.
  const bool rounds_early = device.cpu_shaped() && problem.k.count > problem.block_k && c.dtype != variant.dialect.math;
  const bool indirect = problem.splits() > 1 || rounds_early;
  const Temporary sums = target.temporary(variant.dialect.math, {indirect ? problem.splits() : 0, c.size()});
  if (indirect) {
    redirect(problem, loops);
    problem.split_stride = c.size();
    variant.output = sums.dtype;
  }
  const View& result = indirect ? sums : c;
  problem.offset[kC] = result.element_offset();

  Arguments arguments;
  arguments.add(a.buffer).add(b.buffer).add(result.buffer).add(problem);
  if (local_memory > 0) arguments.add_local_memory(local_memory);
  target.launch(variant, {.groups = problem.groups(), .group_size = variant.dialect.group}, arguments);

  if (!indirect) return;
  View by_split = sums;
  by_split.shape = c.shape;
  by_split.strides = partial.strides;
  by_split.shape.insert(0, problem.splits());
  by_split.strides.insert(0, problem.split_stride);
  sum_to(target, by_split, c);
}

}  // namespace paddle_opencl::compute
