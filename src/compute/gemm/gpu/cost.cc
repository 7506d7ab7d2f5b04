#include "compute/gemm/gpu/cost.h"

#include <cmath>

namespace paddle_opencl::compute::gemm {
namespace {

// OpenCL tells how many cores there are, but not how fast they or the memory are. Intel's, AMD's and NVIDIA's are alike
// enough: about 128 lanes at 2 GHz, with 10 bytes of memory bandwidth in each cycle, and 4 microseconds for a launch.
constexpr double kByteCost = 12;
constexpr double kLaunchCost = 1e6;
// A core hides latency by switching between work-items, of which it holds this many.
constexpr double kResidentItems = 1024;

constexpr int64_t kShortestSplit = 128;
constexpr double kPlentyOfItems = 2 * kResidentItems;
constexpr int64_t kMostPartialBytes = 128 << 20;

// Of the largest phase's terms, the share that a phase has on average.
double density(const Problem& problem) {
  double share = 1;
  for (const PhaseAxis& axis : problem.phases) {
    share *= static_cast<double>(axis.taps) / static_cast<double>(axis.stride * ceil_div(axis.taps, axis.tap_step()));
  }
  return share;
}

double estimate(const Capabilities& device, const Problem& problem, const Plan& plan, GroupWork work) {
  const auto cores = static_cast<double>(device.compute_units);
  const auto groups = static_cast<double>(plan.groups(problem));
  const double items = work.items;
  constexpr double kHalfSpeed = 128;  // the work-items with which a core reaches half its rate
  const auto slowdown = [](double resident, double needed) { return (resident + needed) / resident; };

  const double waves = std::ceil(groups / cores);  // of the busiest core
  const double terms = static_cast<double>(std::min(plan.share_k, problem.k.count)) * density(problem);
  const double arithmetic =
      waves * (work.fixed + work.per_term * terms) * slowdown(std::min(waves * items, kResidentItems), kHalfSpeed);
  const auto bytes = [](const View& input) {
    return static_cast<double>((input.highest() - input.lowest()) * size_of(input.dtype));
  };
  const double reading = (bytes(problem.a) + bytes(problem.b)) * kByteCost / cores *
                         slowdown(std::min(groups * items / cores, kResidentItems), 2 * kHalfSpeed);
  if (plan.writes_c(problem)) return arithmetic + reading;
  const auto partial = static_cast<double>(plan.splits(problem) * problem.c.size() * size_of(plan.output(problem)));
  return arithmetic + reading + kLaunchCost + 2 * partial * kByteCost / cores;
}

}  // namespace

Plans with_splits(const Capabilities& device, const Problem& problem, Plan whole, GroupWork work, int64_t least,
                  int64_t unit) {
  const int64_t room = std::min(device.buffer, kMostPartialBytes) / (problem.c.size() * 8);
  const int64_t most = std::min(problem.k.count / kShortestSplit, room);
  Plans plans;
  int64_t splits = std::max<int64_t>(least, 1);
  int64_t groups_per_unit = 0;
  do {
    whole.share_k = share_of(problem.k.count, splits, unit);
    whole.cost = estimate(device, problem, whole, work);
    plans.push_back(whole);
    splits = std::max(splits + 1, splits * 3 / 2);
    groups_per_unit = whole.groups(problem) / device.compute_units;
  } while (splits <= most && plans.size() < kMostPlans &&
           static_cast<double>(groups_per_unit) * work.items < kPlentyOfItems);
  return plans;
}

}  // namespace paddle_opencl::compute::gemm
