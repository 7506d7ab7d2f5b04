#include "compute/gemm/contract.h"

#include "compute/copy/copy.h"
#include "compute/gemm/cpu.cl.h"
#include "compute/gemm/gpu.cl.h"
#include "compute/gemm/matrix_units.cl.h"
#include "compute/gemm/problem.cl.h"
#include "compute/gemm/problem.h"
#include "compute/gemm/quantized.cl.h"
#include "compute/gemm/thin.cl.h"
#include "compute/gemm/units_nvidia.cl.h"
#include "compute/gemm/units_plain.cl.h"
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

// Vectors run along n, so that must be the way that c lies. But a thin product has its few rows along m.
bool better_swapped(const Loops& loops, const View& a, const View& b) {
  if (count(loops.m) <= kMostThinRows && is_thin(make_problem(loops, a, b))) return false;
  if (count(loops.n) <= kMostThinRows) {
    Loops swapped{.batch = loops.batch, .m = loops.n, .n = loops.m, .k = loops.k};
    for (Axes* axes : {&swapped.m, &swapped.n, &swapped.k}) {
      for (Axis& axis : *axes) std::swap(axis.strides[kA], axis.strides[kB]);
    }
    if (is_thin(make_problem(swapped, b, a))) return true;
  }
  return least_spacing(loops.m, kC) < least_spacing(loops.n, kC);
}

}  // namespace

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

void multiply(const Target& target, const View& a, const View& b, const View& c, const Extras& extras) {
  const Quantized* quantized = extras.quantized;
  const bool has_epilogue = extras.epilogue != nullptr && !extras.epilogue->formula.empty();
  View partial = c;
  partial.strides = dense_strides_like(c, c.shape);
  const Loops loops = classify(a, b, c, partial);
  if (quantized == nullptr && !has_epilogue && better_swapped(loops, a, b)) {
    multiply(target, b, a, c);
    return;
  }

  const Capabilities& device = target.capabilities();
  Problem problem = make_problem(loops, a, b);
  const int64_t reach = std::max({reach_of(a), reach_of(b), reach_of(c)});
  Variant variant{.dialect = dialect_for(device, math_type(c.dtype), reach), .input = a.dtype, .output = c.dtype};
  if (quantized != nullptr) {
    variant.quantized_bits = quantized->bits;
    variant.scales = quantized->scales.dtype;
    problem.along_k[kB] = 1;
  }
  int64_t local_memory = 0;
  if (is_thin(problem)) {
    plan_thin(device, problem, variant);
  } else if (device.cpu_shaped()) {
    local_memory = plan_for_cpu(device, problem, variant);
  } else {
    plan_for_gpu(device, problem, variant);
  }

  // The CPU shape adds each block of k to c, which must not round in between.
  const bool rounds_early = local_memory > 0 && problem.k.count > problem.block_k && c.dtype != variant.dialect.math;
  const bool fuses = has_epilogue && problem.splits() == 1 && !device.cpu_shaped() && variant.thin_rows == 0;
  if (fuses) variant.epilogue = extras.epilogue->variant(extras.finished);
  const bool indirect = problem.splits() > 1 || rounds_early || (has_epilogue && !fuses);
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
  if (quantized != nullptr) {
    arguments.add(quantized->scales.buffer)
        .add(Packing{.values = quantized->values.offset,
                     .scales = quantized->scales.element_offset(),
                     .columns = quantized->columns(),
                     .depth = quantized->depth(),
                     .group = quantized->group});
  }
  if (fuses) extras.epilogue->add_arguments(arguments, variant.dialect.math);
  if (local_memory > 0) arguments.add_local_memory(local_memory);
  target.launch(variant, {.groups = problem.groups(), .group_size = variant.dialect.group}, arguments);
  if (!indirect) return;

  View by_split = sums;
  by_split.shape = c.shape;
  by_split.strides = partial.strides;
  by_split.shape.insert(0, problem.splits());
  by_split.strides.insert(0, problem.split_stride);
  if (!has_epilogue) {
    sum_to(target, by_split, c);
    return;
  }
  const Temporary total = problem.splits() > 1 ? target.temporary(sums.dtype, {1, c.size()}) : sums;
  sum_to(target, sums, total);
  extras.epilogue->apply(target, total.reshaped(extras.finished.shape), extras.finished);
}

Source Variant::source() const {
  std::string text = prelude(dialect, input, output);
  text += fmt::format(
      "#define RANGE_RANK {}\n#define TILE {}\n#define A_ALONG_K {:d}\n#define B_ALONG_K {:d}\n#define THIN_ROWS {}\n"
      "#define QUANTIZED {}\n{}{}{}",
      kRangeRank, tile, along_k[kA], along_k[kB], thin_rows, quantized_bits, accessors(dialect, "_scale", scales),
      source::problem, source::quantized);
  if (thin_rows > 0) {
    text += source::thin;
  } else if (dialect.cpu_shaped()) {
    text += source::cpu;
  } else if (units == Units::kNone) {
    text += epilogue.source(dialect).append(source::gpu);
  } else {
    text += fmt::format("{}#define BFLOAT16 {:d}\n{}{}", epilogue.source(dialect), input == DType::kBFloat16,
                        units == Units::kNvidia ? source::units_nvidia : source::units_plain, source::matrix_units);
  }
  return {.kernel_name = "gemm", .text = text};
}

}  // namespace gemm

void contract(const Target& target, const View& a, const View& b, const View& c) {
  require(a.dtype == b.dtype && (c.dtype == a.dtype || c.dtype == working_type(a.dtype)),
          "cannot multiply {} and {} into {}", info(a.dtype).name, info(b.dtype).name, info(c.dtype).name);
  if (a.empty() || b.empty() || c.empty()) {
    zero(target, c);
  } else if (is_complex(c.dtype)) {
    gemm::contract_complex(target, a, b, c);
  } else if (overlap(a, c) || overlap(b, c)) {
    const Temporary aside = target.temporary(c.dtype, c.shape);
    gemm::multiply(target, a, b, aside);
    copy(target, aside, c);
  } else {
    gemm::multiply(target, a, b, c);
  }
}

void contract(const Target& target, const View& a, const Quantized& weights, const View& c) {
  require(a.shape[1] == weights.depth(), "x has {} features, but the weight has {}", a.shape[1], weights.depth());
  if (a.empty() || c.empty()) {
    zero(target, c);
    return;
  }
  const View outline{.buffer = weights.values.buffer,
                     .dtype = a.dtype,
                     .shape = {1, weights.depth(), weights.columns()},
                     .strides = {0, 1, weights.depth()}};
  gemm::multiply(target, a.unsqueezed(2), outline, c.unsqueezed(1), {.quantized = &weights});
}

}  // namespace paddle_opencl::compute
