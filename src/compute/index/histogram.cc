#include "compute/index/histogram.h"

#include "compute/copy/copy.h"
#include "compute/core/program.h"
#include "compute/index/histogram.cl.h"
#include "compute/index/scatter.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"

namespace paddle_opencl::compute {
namespace {

constexpr int64_t kCpuShare = 4096;
constexpr int64_t kGpuShare = 64;
// With more bins, tables that fit in memory would leave too few tasks for a GPU, or too long sums of weights.
constexpr int64_t kMostBins = 4096;

}  // namespace

void histogram(const Target& target, const View& bins, const Output& weights, const View& totals) {
  const bool on_cpu = target.capabilities().cpu_style();
  if (bins.empty() || totals.empty() || (totals.size() > kMostBins && (!on_cpu || weights))) {
    const Temporary one = target.temporary(totals.dtype, {});
    map(target, "one => one", {1}, {one});
    zero(target, totals);
    scatter(target, select_along(target, totals, 0, bins, Negative::kSelectsNothing), weights.value_or(one),
            {.merge = Merge::kSum, .with_old = false});
    return;
  }
  const int64_t share = std::max(on_cpu ? kCpuShare : kGpuShare, totals.size());
  const int64_t tasks = ceil_div(bins.size(), share);
  const Temporary tables =
      target.temporary(totals.dtype, on_cpu ? Dims{tasks, totals.size()} : Dims{totals.size(), tasks});
  Arguments arguments;
  for (const View& each : {bins, weights.value_or(bins)}) arguments.read(each.range()).add(each.element_offset());
  arguments.write(tables.range()).add(tables.element_offset()).add(bins.size()).add(totals.size()).add(share);
  run_tasks(target,
            Program{.kernel = "histogram",
                    .texts = {&source::histogram},
                    .config = config_for(target.capabilities(), totals.dtype),
                    .input = totals.dtype,
                    .output = totals.dtype,
                    .macros = {{"WEIGHTED", weights.has_value()}}},
            arguments, tasks, 8 * bins.size());
  sum_to(target, on_cpu ? View(tables) : tables.swapped(0, 1), totals);
}

}  // namespace paddle_opencl::compute
