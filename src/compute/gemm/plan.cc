#include <limits>
#include <numeric>

#include "compute/gemm/problem.h"

namespace paddle_opencl::compute::gemm {
namespace {

// As in cpu.cl.
constexpr int64_t kTileRows = 6;
constexpr int64_t kMostColumns = 512;
constexpr int64_t kRowPadding = 16;

constexpr int64_t kRoomyLocalMemory = 128 << 10;
// In units of one multiply-add of a whole vector.
constexpr double kPackCost = 1.0;
constexpr double kSecondLaunchCost = 40000;
constexpr double kWorthAnotherCore = 20000;

constexpr int64_t kGpuLeastSplit = 256;
constexpr int64_t kGpuLongSum = 1024;

// As in thin.cl.
constexpr int64_t kThinColumns = 4;
constexpr int64_t kThinStrip = 128;
constexpr int64_t kThinGpuAcross = 16;
constexpr int kThinGpuGroup = 64;
// Splits of k start where a group of scales does.
constexpr int64_t kThinSplitUnit = 128;
constexpr int64_t kThinLongSum = 1 << 16;

// The size of the pieces when `total` is cut as evenly as can be into `parts` multiples of `unit`.
int64_t share_of(int64_t total, int64_t parts, int64_t unit) { return round_up(ceil_div(total, parts), unit); }

}  // namespace

int64_t plan_for_cpu(const Capabilities& device, Problem& problem, Variant& variant) {
  const int64_t width = variant.dialect.width;
  const int64_t element = size_of(variant.dialect.math);
  const int64_t m = problem.m.count;
  const int64_t n = problem.n.count;
  const int64_t k = problem.k.count;
  const bool roomy = device.local_memory >= kRoomyLocalMemory;
  variant.tile = roomy ? static_cast<int>(device.tuning.gemm_depth * 4 / element) : 64;
  // Reading a across its rows, take enough of them to use whole cache lines.
  problem.block_m = problem.along_k[kA] != 0 ? kTileRows : kTileRows * (roomy ? 8 : 4);
  const int64_t a_bytes = (problem.block_m + width) * (variant.tile + kRowPadding) * element;
  const int64_t b_budget = std::min(device.local_memory - a_bytes, device.tuning.gemm_block_kib << 10);

  // Tries each way to share the work out, and keeps the one whose busiest core finishes first.
  const double work =
      static_cast<double>(problem.batch.count * m * n) * static_cast<double>(k) / static_cast<double>(width);
  const int64_t cores = std::clamp<int64_t>(static_cast<int64_t>(work / kWorthAnotherCore), 1, device.compute_units);
  double best = std::numeric_limits<double>::infinity();
  Problem trial = problem;
  for (int64_t splits = 1; splits < 2 * cores; splits *= 2) {
    trial.share_k = share_of(k, splits, width);
    trial.block_k = std::min(share_of(trial.share_k, ceil_div(trial.share_k, variant.tile), width), trial.share_k);
    const int64_t columns =
        std::min(b_budget / ((trial.block_k + width) * element), kMostColumns) / (2 * width) * 2 * width;
    for (int64_t parts_m = 1; parts_m * splits < 2 * cores; parts_m *= 2) {
      const int64_t others = problem.batch.count * parts_m * splits;
      trial.share_m = share_of(m, parts_m, kTileRows);
      trial.share_n = share_of(n, round_up(ceil_div(n, columns), cores / std::gcd(cores, others)), 2 * width);
      const auto rows = static_cast<double>(std::min(trial.share_m, m));
      const auto across = static_cast<double>(trial.share_n);
      const double each = (rows * across / static_cast<double>(width) + kPackCost * (rows + across)) *
                          static_cast<double>(trial.share_k);
      const double joining =
          splits > 1 ? kSecondLaunchCost + static_cast<double>(problem.batch.count * m * n * splits) : 0;
      if (const double cost = each * static_cast<double>(ceil_div(trial.groups(), cores)) + joining; cost < best) {
        best = cost;
        problem = trial;
      }
    }
  }
  return a_bytes + problem.share_n * (problem.block_k + width) * element;
}

void plan_for_gpu(const Capabilities& device, Problem& problem, Variant& variant) {
  // A group is a square of work-items, each with 4x4 or 8x8 results.
  const bool narrow = size_of(variant.dialect.math) == 4;
  const int side = variant.dialect.group >= 256 && narrow ? 16 : 8;
  variant.dialect.group = side * side;
  variant.along_k = {problem.along_k[kA] != 0, problem.along_k[kB] != 0};
  problem.share_k = problem.k.count;
  problem.share_m = problem.share_n = variant.tile = 8 * side;

  const int64_t wanted = device.compute_units * device.tuning.gemm_groups;
  const int64_t most_splits = std::max<int64_t>(problem.k.count / kGpuLeastSplit, 1);
  const bool fills_tiles = std::min(problem.m.count, problem.n.count) > variant.tile * 3 / 4;
  if (!narrow || device.tuning.gemm_results < 8 || !fills_tiles || problem.groups() < device.compute_units) {
    problem.share_m = problem.share_n = variant.tile = 4 * side;
  }
  if (device.tuning.matrix_units != 0 && size_of(variant.input) == 2 && is_float(variant.input) && side == 16 &&
      variant.quantized_bits == 0) {
    variant.units = device.tensor_cores ? Variant::Units::kNvidia : Variant::Units::kPlain;
  }
  // A work-item adds its terms one by one. Splitting a long sum keeps it accurate, and is cheap beside a small result.
  const int64_t for_accuracy = problem.k.count / std::max(kGpuLongSum, 16 * std::min(problem.m.count, problem.n.count));
  const int64_t splits = std::clamp<int64_t>(std::max(wanted / problem.groups(), for_accuracy), 1, most_splits);
  problem.share_k = share_of(problem.k.count, splits, side);
}

bool is_thin(const Problem& problem) {
  return problem.m.count <= kMostThinRows && problem.k.rank == 1 && problem.n.rank <= 1 &&
         (problem.k.stride[kB][0] == 1 || problem.n.stride[kB][0] == 1);
}

void plan_thin(const Capabilities& device, Problem& problem, Variant& variant) {
  Dialect& dialect = variant.dialect;
  const int64_t n = problem.n.count;
  const int64_t k = problem.k.count;
  const bool along_k = problem.k.stride[kB][0] == 1;
  variant.along_k = {true, along_k};
  variant.thin_rows = problem.m.count == 1 ? 1 : kMostThinRows;
  problem.share_m = variant.thin_rows;
  problem.share_k = k;
  int64_t wanted = device.compute_units * device.tuning.gemm_groups * 4;
  if (dialect.cpu_shaped()) {
    wanted = std::min(cpu_groups(device, problem.batch.count * n * k / 4), device.compute_units);
    const int64_t parts = ceil_div(wanted, problem.batch.count);
    problem.share_n = along_k ? share_of(n, parts * (wanted > 1 ? 4 : 1), kThinColumns)
                              : share_of(n, round_up(ceil_div(n, kThinStrip * dialect.width), parts), dialect.width);
  } else {
    dialect.group = std::min(dialect.group, kThinGpuGroup);
    dialect.width = std::max(dialect.width, variant.quantized_bits > 0 ? 16 : 16 / size_of(variant.input));
    problem.share_n = along_k ? kThinColumns : kThinGpuAcross * dialect.width;
  }
  const int64_t splits = std::max(wanted / problem.groups(), k / kThinLongSum);
  problem.share_k = share_of(k, std::clamp<int64_t>(splits, 1, ceil_div(k, kGpuLeastSplit)), kThinSplitUnit);
}

}  // namespace paddle_opencl::compute::gemm
