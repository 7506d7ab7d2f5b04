#include "compute/gemm/gpu/geometry.h"

#include "compute/gemm/gpu/geometry.cl.h"
#include "compute/gemm/gpu/indices.cl.h"

namespace paddle_opencl::compute::gemm {
namespace {

template <class Index>
struct Indices {
  using Offset = std::make_unsigned_t<Index>;
#include "compute/gemm/gpu/indices.cl"
};

int64_t largest_index(const Problem& problem, int64_t splits) {
  int64_t reach = std::max({problem.k.count, problem.c.size() * splits, largest_index(problem.c)});
  for (const View* input : {&problem.a, &problem.b}) {
    // Loaders count in bytes, of which a small index has room for four to an element.
    reach = std::max(reach, (input->highest() - input->lowest()) * ceil_div(size_of(input->dtype), 4));
  }
  return problem.extras.padding != nullptr ? std::max(reach, problem.extras.padding->top_bits) : reach;
}

// The lowest element of its buffer that an input has.
int64_t base_of(const View& input) { return std::max<int64_t>(input.element_offset() + input.lowest(), 0); }

template <class Index>
void add_problem_as(Arguments& arguments, const Problem& problem, const Plan& plan) {
  const auto describe = [](auto& to, const Range& range, int x, int y, int z) {
    to.count = range.count;
    for (int i = 0; i < kRangeRank; ++i) {
      to.axes[i].size = i < range.rank ? range.size[i] : 1;
      to.axes[i].x = range.stride[x][i];
      to.axes[i].y = range.stride[y][i];
      to.axes[i].z = range.stride[z][i];
    }
  };
  const int result = plan.writes_c(problem) ? kC : kPartial;
  typename Indices<Index>::Problem p{};
  describe(p.batch, problem.batch, kA, kB, result);
  describe(p.m, problem.m, kA, result, kPlace);
  describe(p.n, problem.n, kB, result, kPlace);
  describe(p.k, problem.k, kA, kB, kPlace);
  p.first_a = problem.a.element_offset() - base_of(problem.a);
  p.first_b = problem.b.element_offset() - base_of(problem.b);
  if (const Padding* padding = problem.extras.padding) {
    p.first_place = padding->places.offset;
    p.top_bits = padding->top_bits;
    p.lift = padding->lift;
  }
  if (problem.extras.words != nullptr) p.padding = problem.extras.words->padding;
  p.share_k = plan.share_k;
  p.split_stride = problem.c.size();
  arguments.add(p);
}

template <class Index>
void add_phases_as(Arguments& arguments, const Problem& problem, const Plan& plan) {
  typename Indices<Index>::Phases phases{};
  for (int i = 0; i < std::ssize(phases.axes); ++i) {
    const PhaseAxis axis = i < problem.phases.size() ? problem.phases[i] : PhaseAxis{};
    auto& to = phases.axes[i];
    to.size = axis.size;
    to.taps = axis.taps;
    to.stride = axis.stride;
    to.dilation = axis.dilation;
    to.origin = axis.origin;
    to.tap_step = axis.tap_step();
    to.filter_stride = axis.unit[problem.extras.padded == kA ? kB : kA];
    to.c_stride = axis.unit[plan.writes_c(problem) ? kC : kPartial];
  }
  arguments.add(phases);
}

}  // namespace

Preamble::Preamble(const Capabilities& device, const Problem& problem, const Plan& plan, int group)
    : config(config_for(device, problem.math(), largest_index(problem, plan.splits(problem)))),
      input(problem.a.dtype),
      output(plan.output(problem)) {
  config.group = group;
  const Extras& extras = problem.extras;
  if (extras.quantized != nullptr) {
    quantized_bits = extras.quantized->bits;
    scales = extras.quantized->scales.dtype;
  }
  if (extras.words != nullptr) dots = extras.words->form;
  if (extras.epilogue != nullptr && plan.writes_c(problem)) epilogue = extras.epilogue->variant(*extras.finished);
}

std::string Preamble::source() const {
  return fmt::format("{}{}{}{}#define INDEX {}\ntypedef JOIN(u, INDEX) Offset;\n#define QUANTIZED {}\n{}{}{}",
                     prelude(config, input, output), quantized_bits > 0 ? accessors(config, "_scale", scales) : "",
                     dots ? dots->source() : "", epilogue.source(config), config.index32 ? "int" : "long",
                     quantized_bits, source::gemm_params, source::indices, source::geometry);
}

bool has_small_indices(const Capabilities& device, const Problem& problem, int64_t splits) {
  return config_for(device, problem.math(), largest_index(problem, splits)).index32;
}

bool has_vectors(const Problem& problem, int operand, const Range& range, int64_t width) {
  if (problem.ragged.range != NOT_RAGGED && &range == (problem.ragged.range == RAGGED_M ? &problem.m : &problem.k))
    return false;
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
  const Quantized* weights = problem.extras.quantized;
  add_matrices(arguments, problem, result);
  arguments.add(GemmBases{.a = base_of(problem.a), .b = base_of(problem.b), .c = result.element_offset()});
  (preamble.config.index32 ? add_problem_as<int32_t> : add_problem_as<int64_t>)(arguments, problem, plan);
  add_scaling(arguments, problem, plan);
  if (weights != nullptr) arguments.read(weights->scales.range()).add(weights->scales.element_offset());
  if (!preamble.epilogue.formula.empty()) problem.extras.epilogue->add_arguments(arguments, preamble.config.math);
}

void add_phases(Arguments& arguments, const Preamble& preamble, const Problem& problem, const Plan& plan) {
  (preamble.config.index32 ? add_phases_as<int32_t> : add_phases_as<int64_t>)(arguments, problem, plan);
}

}  // namespace paddle_opencl::compute::gemm
