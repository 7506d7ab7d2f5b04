// The CPU style's two products: by packed blocks, and for few rows.

#include <limits>
#include <numeric>

#include "compute/gemm/cpu/blocks.cl.h"
#include "compute/gemm/cpu/gemv.cl.h"
#include "compute/gemm/cpu/problem.cl.h"
#include "compute/gemm/cpu/quantized.cl.h"
#include "compute/gemm/cpu/ranges.h"
#include "compute/gemm/method.h"

namespace paddle_opencl::compute::gemm {
namespace {

constexpr int64_t kRoomyLocalMemory = 128 << 10;
// In units of one multiply-add of a whole vector.
constexpr double kPackCost = 1.0;
constexpr double kSecondLaunchCost = 40000;
constexpr double kWorthAnotherCore = 20000;

// Splits of k start where a group of scales does.
constexpr int64_t kGemvSplitUnit = 128;
constexpr int64_t kGemvLeastSplit = 256;
constexpr int64_t kGemvLongSum = 1 << 16;

struct Variant {
  KernelConfig config;
  DType input;
  DType output;
  int depth = 0;      // the most k in a block
  int gemv_rows = 0;  // how many gemv.cl computes; 0 for blocks
  bool b_along_k = false;
  int quantized_bits = 0;
  DType scales = DType::kFloat32;
  bool ragged = false;
  std::optional<DotForm> pairs;
  friend auto operator<=>(const Variant&, const Variant&) = default;

  Source source() const {
    return {.kernel_name = "gemm",
            .text = fmt::format("{}{}{}#define TILE {}\n#define B_ALONG_K {:d}\n#define GEMV_ROWS {}\n"
                                "#define QUANTIZED {}\n#define IS_RAGGED {:d}\n{}{}{}{}",
                                prelude(config, input, output), pairs ? pairs->source() : "#define OF_BFLOAT16 0\n",
                                source::gemm_params, depth, b_along_k, gemv_rows, quantized_bits, ragged,
                                accessors(config, "_scale", scales), source::problem, source::quantized,
                                gemv_rows > 0 ? source::gemv : source::blocks)};
  }
};

KernelConfig config_of(const Capabilities& device, const Problem& problem) {
  return config_for(device, problem.math());
}

bool a_along_k(const Problem& problem) { return problem.k.run(kA) >= problem.m.run(kA); }

bool b_along_k(const Problem& problem) {
  return problem.extras.quantized != nullptr || problem.k.run(kB) > problem.n.run(kB);
}

// Whether blocks.cl packs two numbers of k into a word.
bool in_pairs(const Capabilities& device, const Problem& problem) {
  return device.has_bfloat16_dots() && device.local_memory >= kRoomyLocalMemory &&
         problem.a.dtype == DType::kBFloat16 && problem.math() == DType::kFloat32 &&
         problem.extras.quantized == nullptr && !problem.has_few_rows();
}

// A panel of pairs is first packed as floats, and so takes the room of the next one too.
int64_t packed_b_bytes(const KernelConfig& config, const Plan& plan, bool pairs) {
  const int64_t lines = (pairs ? ceil_div(plan.block_k, 2) : plan.block_k) + config.width;
  return (plan.share_n + (pairs ? 2 * config.width : 0)) * lines * size_of(config.math);
}

int64_t packed_a_bytes(const KernelConfig& config, const Plan& plan) {
  return (plan.block_m + config.width) * (plan.tile.k + ROW_PADDING) * size_of(config.math);
}

// Tries each way to share the work out, and keeps the one whose busiest core finishes first.
Plans plan_blocks(const Capabilities& device, const Problem& problem, const Tile& /*tile*/) {
  if (!device.cpu_style() || problem.has_few_rows()) return {};
  const KernelConfig config = config_of(device, problem);
  const int64_t width = config.width;
  const int64_t element = size_of(config.math);
  const int64_t m = problem.m.count;
  const int64_t n = problem.n.count;
  const int64_t k = problem.k.count;
  const bool roomy = device.local_memory >= kRoomyLocalMemory;
  const bool pairs = in_pairs(device, problem);
  const int64_t terms = pairs ? 2 : 1;
  // Reading a across its rows, take enough of them to use whole cache lines.
  Plan trial{.tile = {.k = roomy ? static_cast<int>(device.tuning.gemm_depth * terms * 4 / element) : 64},
             .block_m = a_along_k(problem) ? STRIP_ROWS : STRIP_ROWS * (roomy ? 8 : 4)};
  const int64_t b_budget =
      std::min(device.local_memory - packed_a_bytes(config, trial), device.tuning.gemm_block_kib << 10);

  const double work =
      static_cast<double>(problem.batch.count * m * n) * static_cast<double>(k) / static_cast<double>(width);
  const int64_t cores = std::clamp<int64_t>(static_cast<int64_t>(work / kWorthAnotherCore), 1, device.compute_units);
  Plan best{.cost = std::numeric_limits<double>::infinity()};
  for (int64_t splits = 1; splits < 2 * cores; splits *= 2) {
    trial.share_k = share_of(k, splits, width);
    trial.block_k = std::min(share_of(trial.share_k, ceil_div(trial.share_k, trial.tile.k), width), trial.share_k);
    const int64_t room = b_budget / ((ceil_div(trial.block_k, terms) + width) * element) - (pairs ? 2 * width : 0);
    const int64_t columns = std::max<int64_t>(std::min(room, int64_t{MOST_BLOCK_COLUMNS}) / (2 * width), 1) * 2 * width;
    for (int64_t parts_m = 1; parts_m * splits < 2 * cores; parts_m *= 2) {
      const int64_t others = problem.batch.count * parts_m * splits;
      trial.share_m = share_of(m, parts_m, STRIP_ROWS);
      trial.share_n = share_of(n, round_up(ceil_div(n, columns), cores / std::gcd(cores, others)), 2 * width);
      const auto rows = static_cast<double>(std::min(trial.share_m, m));
      const auto across = static_cast<double>(trial.share_n);
      const double each = (rows * across / static_cast<double>(width * terms) + kPackCost * (rows + across)) *
                          static_cast<double>(trial.share_k);
      const double joining =
          splits > 1 ? kSecondLaunchCost + static_cast<double>(problem.batch.count * m * n * splits) : 0;
      trial.cost = each * static_cast<double>(ceil_div(trial.groups(problem), cores)) + joining;
      if (trial.cost < best.cost) best = trial;
    }
  }
  // Each block of k is added to c, which must not round in between.
  best.finishes = problem.extras.epilogue == nullptr && (k <= best.block_k || problem.c.dtype == config.math);
  return {best};
}

Plans plan_gemv(const Capabilities& device, const Problem& problem, const Tile& /*tile*/) {
  if (!device.cpu_style() || !problem.has_few_rows()) return {};
  const int64_t width = config_of(device, problem).width;
  const int64_t n = problem.n.count;
  const int64_t k = problem.k.count;
  const int64_t wanted = std::min(cpu_groups(device, problem.batch.count * n * k / 4), device.compute_units);
  const int64_t parts = ceil_div(wanted, problem.batch.count);
  Plan plan{.share_m = problem.m.count == 1 ? 1 : kMostFewRows,
            .share_n = problem.k.stride[kB][0] == 1
                           ? share_of(n, parts * (wanted > 1 ? 4 : 1), GEMV_COLUMNS)
                           : share_of(n, round_up(ceil_div(n, GEMV_STRIP * width), parts), width),
            .share_k = k,
            .finishes = problem.extras.epilogue == nullptr};
  const int64_t splits = std::max(wanted / plan.groups(problem), k / kGemvLongSum);
  plan.share_k = share_of(k, std::clamp<int64_t>(splits, 1, ceil_div(k, kGemvLeastSplit)), kGemvSplitUnit);
  return {plan};
}

Kernel& kernel(const Target& target, const Problem& problem, const Plan& plan) {
  Variant variant{.config = config_of(target.capabilities(), problem),
                  .input = problem.a.dtype,
                  .output = plan.output(problem),
                  .depth = plan.tile.k,
                  .ragged = problem.ragged.range != NOT_RAGGED};
  if (problem.has_few_rows()) {
    variant.gemv_rows = static_cast<int>(plan.share_m);
    variant.b_along_k = problem.k.stride[kB][0] == 1;
  }
  if (in_pairs(target.capabilities(), problem)) variant.pairs = DotForm::of_bfloat16(target);
  if (const Quantized* weights = problem.extras.quantized) {
    variant.quantized_bits = weights->bits;
    variant.scales = weights->scales.dtype;
  }
  return target.kernel(variant);
}

void launch(const Target& target, const Problem& problem, const Plan& plan, const View& result) {
  const int to = plan.writes_c(problem) ? kC : kPartial;
  Arguments arguments;
  add_matrices(arguments, problem, result);
  arguments.add(
      CpuGemmParams{.batch = cpu_range(problem.batch, to),
                    .m = cpu_range(problem.m, to),
                    .n = cpu_range(problem.n, to),
                    .k = cpu_range(problem.k, to),
                    .offset = {problem.a.element_offset(), problem.b.element_offset(), result.element_offset()},
                    .end = {problem.a.highest() + 1, problem.b.highest() + 1},
                    .along_k = {a_along_k(problem) ? 1 : 0, b_along_k(problem) ? 1 : 0},
                    .share_m = plan.share_m,
                    .share_n = plan.share_n,
                    .share_k = plan.share_k,
                    .split_stride = problem.c.size(),
                    .block_m = plan.block_m,
                    .block_k = plan.block_k});
  add_scaling(arguments, problem, plan);
  if (const Quantized* weights = problem.extras.quantized) {
    arguments.read(weights->scales.range())
        .add(QuantizedParams{.values = weights->values.offset,
                             .scales = weights->scales.element_offset(),
                             .columns = weights->columns(),
                             .depth = weights->depth(),
                             .group = weights->group});
  }
  add_parts(arguments, problem);
  if (!problem.has_few_rows()) {
    const KernelConfig config = config_of(target.capabilities(), problem);
    arguments.add_local_memory(packed_a_bytes(config, plan) +
                               packed_b_bytes(config, plan, in_pairs(target.capabilities(), problem)));
  }
  target.submit(
      {.kernel = &kernel(target, problem, plan), .grid = {.groups = plan.groups(problem)}, .arguments = arguments});
}

}  // namespace

const Method kCpuBlocks{.plans = plan_blocks, .kernel = kernel, .launch = launch};
const Method kCpuFewRows{.plans = plan_gemv, .kernel = kernel, .launch = launch};

}  // namespace paddle_opencl::compute::gemm
