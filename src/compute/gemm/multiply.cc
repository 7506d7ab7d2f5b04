#include "compute/gemm/multiply.h"

#include <bit>

#include "compute/autotune/choice.h"
#include "compute/formula/composer.h"
#include "compute/gemm/method.h"
#include "compute/reduce/sum_to.h"
#include "compute/units/units.h"
#include "device/diagnostics/trace.h"

namespace paddle_opencl::compute::gemm {
namespace {

struct Candidate {
  std::string_view name;  // as in users' files of winners
  const Method* method;
  Tile tile;
};

// A tile is {m, n, k, a work-item's m, its n}. 8x8 sums for a work-item are fastest on large results, and 4x4 need the
// fewest registers. A tile is passed over on a device that it does not fit. Of equal estimates the earlier row wins.
constexpr auto kCandidates = std::to_array<Candidate>({
    {"cpu_few_rows", &kCpuFewRows, {}},
    {"cpu_blocks", &kCpuBlocks, {}},
    {"few_rows", &kFewRows, {}},
    {"128x128", &kTiles, {128, 128, 8, 8, 8}},
    {"128x64", &kTiles, {128, 64, 8, 8, 8}},
    {"64x128", &kTiles, {64, 128, 8, 8, 8}},
    {"64x64", &kTiles, {64, 64, 8, 8, 8}},
    {"64x64_light", &kTiles, {64, 64, 16, 4, 4}},
    {"128x32", &kTiles, {128, 32, 16, 8, 4}},
    {"32x128", &kTiles, {32, 128, 16, 4, 8}},
    {"32x32", &kTiles, {32, 32, 16, 4, 4}},
    {"units_128x128_heavy", &kMatrixUnits, {128, 128, 32, 16, 8}},
    {"units_128x128_deep", &kMatrixUnits, {128, 128, 16, 16, 8}},
    {"units_128x128", &kMatrixUnits, {128, 128, 32, 8, 8}},
    {"units_128x64", &kMatrixUnits, {128, 64, 32, 8, 8}},
    {"units_64x128", &kMatrixUnits, {64, 128, 32, 8, 8}},
    {"units_64x64", &kMatrixUnits, {64, 64, 32, 8, 4}},
    {"units_32x128", &kMatrixUnits, {32, 128, 32, 4, 8}},
});
// What the loaders and multipliers take for granted. docs/extending.md has it in words.
constexpr bool is_possible(const Candidate& candidate) {
  const Tile& tile = candidate.tile;
  if (tile == Tile{}) return true;
  // Under UBSan, GCC cannot compare the methods' addresses here.
  const bool on_units = candidate.name.starts_with("units_");
  const auto power_within = [](int size, int least, int most) {
    return size >= least && size <= most && std::has_single_bit<unsigned>(size);
  };
  return power_within(tile.item_m, 4, on_units ? 16 : 8) && power_within(tile.item_n, 4, 8) &&
         power_within(tile.k, on_units ? 16 : 8, 32) && power_within(tile.m, 4 * tile.item_m, tile.group()) &&
         power_within(tile.n, 8 * tile.item_n, tile.group()) && tile.group() >= 64;
}
static_assert(std::ranges::all_of(kCandidates, is_possible));

constexpr int kMostOptions = kMostPlans * kCandidates.size();

// The sum is along the first axis.
void apply_to_sum(const Target& target, const Epilogue& epilogue, const View& parts, const View& result) {
  if (parts.shape[0] == 1) return epilogue.apply(target, parts.at(0, 0), result);
  if (epilogue.formula.empty()) return sum_to(target, parts, result);
  Operands inputs = epilogue.operands;
  inputs.insert(0, parts);
  reduce(target, after_sums(epilogue.formula, 0, 1), inputs, only_axis(0), {.per_row = {result.unsqueezed(0)}});
}

// Adds the splits up, always in the same order, and does what the kernel could not.
void finish(const Target& target, const Problem& problem, const View& partial) {
  const auto& [scaling, quantized, padding, padded, epilogue, finished, words] = problem.extras;
  const View& c = problem.c;
  const auto like_c = [&](View sums) {
    const int64_t splits = sums.shape[0];
    sums.shape = c.shape;
    sums.strides = dense_strides_like(c, c.shape);
    sums.shape.insert(0, splits);
    sums.strides.insert(0, c.size());
    return sums;
  };
  if (epilogue != nullptr) {
    Dims shape = finished->shape;
    shape.insert(0, partial.shape[0]);
    apply_to_sum(target, *epilogue, partial.reshaped(shape), *finished);
  } else if (scaling.beta != 0) {
    apply_to_sum(target, {"sum, c, beta => sum + beta * c", {c, scaling.beta}}, like_c(partial), c);
  } else {
    sum_to(target, like_c(partial), c);
  }
}

void run(const Target& target, const Problem& problem, const Method& method, const Plan& plan) {
  if (plan.writes_c(problem)) {
    method.launch(target, problem, plan, problem.c);
    return;
  }
  const Temporary partial = target.temporary(plan.output(problem), {plan.splits(problem), problem.c.size()});
  method.launch(target, problem, plan, partial);
  finish(target, problem, partial);
}

// Which way an operand lies: 1 along its lines, 2 along k, plus 4 if it is padded.
int64_t layout_code(const Problem& problem, int operand) {
  return (problem.lines(operand).run(operand) > 1 ? 1 : 0) + (problem.k.run(operand) > 1 ? 2 : 0) +
         (problem.padded(operand) ? 4 : 0);
}

DType factors_of(const Problem& problem) { return problem.extras.words != nullptr ? DType::kInt8 : problem.a.dtype; }

Case case_of(const Problem& problem) {
  const Quantized* quantized = problem.extras.quantized;
  return {.kind = "gemm",
          .dtype = info(problem.a.dtype).name,
          .sizes = {problem.batch.count, problem.m.count, problem.n.count, problem.k.count, layout_code(problem, kA),
                    layout_code(problem, kB), problem.phase_count() - 1, quantized != nullptr ? quantized->bits : 0}};
}

}  // namespace

void add_matrices(Arguments& arguments, const Problem& problem, const View& result) {
  const Quantized* weights = problem.extras.quantized;
  arguments.read(problem.a.range())
      .read((weights != nullptr ? weights->values : problem.b).range())
      .write(result.range());
}

int64_t bytes_of(const Problem& problem, const View& result) {
  const auto bytes = [](const View& view) { return std::min(view.size() * size_of(view.dtype), view.range().bytes); };
  const Quantized* weights = problem.extras.quantized;
  return is_counting() ? bytes(problem.a) + bytes(weights != nullptr ? weights->values : problem.b) + bytes(result) : 0;
}

void add_parts(Arguments& arguments, const Problem& problem) {
  const auto& [range, parts] = problem.ragged;
  if (range != NOT_RAGGED) arguments.read(parts.range()).add(parts.element_offset()).add<int64_t>(range);
}

void add_scaling(Arguments& arguments, const Problem& problem, const Plan& plan) {
  const Scaling& scaling = problem.extras.scaling;
  add_number(arguments, problem.math(), scaling.alpha);
  add_number(arguments, problem.math(), plan.writes_c(problem) ? scaling.beta : 0);
}

void multiply(const Target& target, const View& a, const View& b, const View& c, const Extras& extras) {
  multiply(target, make_problem(target.capabilities(), a, b, c, extras));
}

void multiply(const Target& target, const Problem& problem) {
  require_arithmetic(target.capabilities(), problem.c.dtype);
  FixedVector<Option, kMostOptions> options;
  FixedVector<Plan, kMostOptions> plans;
  FixedVector<const Method*, kMostOptions> methods;
  const bool has_units = (problem.extras.words != nullptr || is_float(problem.a.dtype)) &&
                         usable_matrix_units(target, factors_of(problem)) != MatrixUnits::kNone;
  for (const auto& [name, method, tile] : kCandidates) {
    if (method == &kMatrixUnits && !has_units) continue;
    for (const Plan& plan : method->plans(target.capabilities(), problem, tile)) {
      options.push_back({.candidate = name, .splits = plan.splits(problem), .cost = plan.cost});
      plans.push_back(plan);
      methods.push_back(method);
    }
  }
  if (options.empty()) fail(ErrorKind::kUnsupported, "this device's work-groups are too small for a matrix product");
  const auto launch = [&](int i) { run(target, problem, *methods[i], plans[i]); };
  const auto fit = [&](int i) {
    Kernel& kernel = methods[i]->kernel(target, problem, plans[i]);
    return methods[i] == &kMatrixUnits ? fit_on_units(kernel) : kernel.fit();
  };
  run_best(target, {.work = case_of(problem),
                    .options = options,
                    .results = {&problem.c},
                    .run = std::cref(launch),
                    .fit = std::cref(fit)});
}

std::vector<std::string_view> candidate_names() {
  std::vector<std::string_view> names;
  std::ranges::transform(kCandidates, std::back_inserter(names), &Candidate::name);
  return names;
}

}  // namespace paddle_opencl::compute::gemm
