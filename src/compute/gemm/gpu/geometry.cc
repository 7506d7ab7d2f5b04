#include "compute/gemm/gpu/geometry.h"

#include "compute/gemm/gpu/geometry.cl.h"

namespace paddle_opencl::compute::gemm {
namespace {

using Numbers = FixedVector<int64_t, 128>;

int64_t reach_of(const Problem& problem, int64_t splits) {
  int64_t reach = std::max({problem.k.count, problem.c.size() * splits, reach_of(problem.c)});
  for (const View* input : {&problem.a, &problem.b}) {
    // Loaders count in bytes, of which a small index has room for four to an element.
    reach = std::max(reach, (input->highest() - input->lowest()) * ceil_div(size_of(input->dtype), 4));
  }
  return problem.extras.padding != nullptr ? std::max(reach, problem.extras.padding->top_bits) : reach;
}

// The lowest element of its buffer that an input has.
int64_t base_of(const View& input) { return std::max<int64_t>(input.element_offset() + input.lowest(), 0); }

void add_range(Numbers& numbers, const Range& range, std::array<int, 3> operands) {
  numbers.push_back(range.count);
  for (int i = 0; i < kRangeRank; ++i) {
    numbers.push_back(i < range.rank ? range.size[i] : 1);
    for (const int operand : operands) numbers.push_back(range.stride[operand][i]);
  }
}

}  // namespace

Preamble::Preamble(const Capabilities& device, const Problem& problem, const Plan& plan, int group)
    : config(config_for(device, math_type(problem.c.dtype), reach_of(problem, plan.splits(problem)))),
      input(problem.a.dtype),
      output(plan.output(problem)) {
  config.group = group;
  const Extras& extras = problem.extras;
  if (extras.quantized != nullptr) {
    quantized_bits = extras.quantized->bits;
    scales = extras.quantized->scales.dtype;
  }
  if (extras.epilogue != nullptr && plan.writes_c(problem)) epilogue = extras.epilogue->variant(*extras.finished);
}

std::string Preamble::source() const {
  return fmt::format("{}{}{}#define INDEX {}\n#define RANGE_RANK {}\n#define QUANTIZED {}\n{}",
                     prelude(config, input, output), quantized_bits > 0 ? accessors(config, "_scale", scales) : "",
                     epilogue.source(config), config.index32 ? "int" : "long", kRangeRank, quantized_bits,
                     source::geometry);
}

bool has_small_indices(const Capabilities& device, const Problem& problem, int64_t splits) {
  return config_for(device, math_type(problem.c.dtype), reach_of(problem, splits)).index32;
}

bool has_vectors(const Problem& problem, int operand, const Range& range, int64_t width) {
  // A vector lies wholly inside the image or outside it, and phases cut all axes but the first.
  const bool phased = !problem.phases.empty();
  int64_t run = 1;
  int inner = 0;
  for (; inner < std::min(range.rank, phased ? 1 : kRangeRank); run *= range.size[inner++]) {
    if (range.stride[operand][inner] != run || (problem.padded(operand) && range.stride[kPlace][inner] != 0)) break;
  }
  int64_t starts = run | problem.input(operand).element_offset();
  for (const Range* each : {&problem.batch, &problem.lines(operand), &problem.k}) {
    for (int i = each == &range ? inner : 0; i < each->rank; ++i) starts |= each->stride[operand][i];
  }
  for (const PhaseAxis& axis : problem.phases) starts |= axis.unit[operand];
  return starts % width == 0;
}

void add_product(Arguments& arguments, const Preamble& preamble, const Problem& problem, const Plan& plan,
                 const View& result) {
  static const Padding none{};
  const Padding& padding = problem.extras.padding != nullptr ? *problem.extras.padding : none;
  const Quantized* weights = problem.extras.quantized;
  const int to = plan.writes_c(problem) ? kC : kPartial;
  Numbers numbers;
  add_range(numbers, problem.batch, {kA, kB, to});
  add_range(numbers, problem.m, {kA, to, kPlace});
  add_range(numbers, problem.n, {kB, to, kPlace});
  add_range(numbers, problem.k, {kA, kB, kPlace});
  for (const View* input : {&problem.a, &problem.b}) numbers.push_back(input->element_offset() - base_of(*input));
  for (const int64_t each : {padding.places.offset, padding.top_bits, padding.lift, plan.share_k, problem.c.size()}) {
    numbers.push_back(each);
  }

  arguments.add(problem.a.buffer).add(problem.b.buffer).add(result.buffer);
  arguments.add(std::array{base_of(problem.a), base_of(problem.b), result.element_offset()});
  add_indices(arguments, preamble.config, numbers);
  add_scaling(arguments, problem, plan);
  if (weights != nullptr) arguments.add(weights->scales.buffer).add(weights->scales.element_offset());
  if (!preamble.epilogue.formula.empty()) problem.extras.epilogue->add_arguments(arguments, preamble.config.math);
}

void add_indices(Arguments& arguments, const KernelConfig& config, std::span<const int64_t> numbers) {
  if (!config.index32) {
    arguments.add_bytes(std::as_bytes(numbers));
    return;
  }
  const FixedVector<int32_t, 128> small(numbers.begin(), numbers.end());
  arguments.add_bytes(std::as_bytes(std::span(small)));
}

}  // namespace paddle_opencl::compute::gemm
