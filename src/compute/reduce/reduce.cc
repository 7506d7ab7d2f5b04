#include "compute/reduce/reduce.h"

#include <bit>

#include "compute/core/sub_group.h"
#include "compute/formula/tree.h"
#include "compute/reduce/reduce_params.cl.h"
#include "compute/reduce/variant.h"

namespace paddle_opencl::compute {
namespace {

// Lower ranks are padded to this, so that a batch of 1 needs no program of its own.
constexpr int kUsualRank = 2;
// A segment is summed alone before it joins the rest, and so is a split: three levels keep long sums accurate.
constexpr int64_t kCpuStepsPerSegment = 256;
constexpr int64_t kCpuStepsPerSplit = 65536;
constexpr int64_t kGpuStepsPerSplit = 1024;
constexpr int64_t kMostSplits = 256;
constexpr int64_t kBandRows = 32;
constexpr int64_t kFarApart = 256;
constexpr int64_t kBeyondCache = 1 << 19;
// A GPU work-item should take this many steps to pay for joining its result with the others'.
constexpr int64_t kGpuStepsPerItem = 4;
constexpr int64_t kGpuGroupsPerUnit = 4;
constexpr int64_t kGpuAdjacentItems = 32;

int64_t power_of_two_above(int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(n, 1))); }

ReduceParams make_plan(const Capabilities& device, const ReduceVariant& variant, const Axes& kept,
                       const Axes& reduced) {
  const KernelConfig& config = variant.signature.config;
  const int64_t step = variant.along ? config.width : 1;
  ReduceParams plan{.items_per_task = 1, .splits = 1, .share = 1};
  plan.units_per_line = ceil_div(kept[0].size, variant.along ? 1 : config.width);
  plan.units = count(kept) / kept[0].size * plan.units_per_line;
  plan.segment_length = step * (config.cpu_style() ? kCpuStepsPerSegment : 1);
  plan.segments_per_line = std::max<int64_t>(ceil_div(reduced[0].size, plan.segment_length), 1);
  plan.segments = count(reduced) == 0 ? 0 : count(reduced) / reduced[0].size * plan.segments_per_line;

  int64_t wanted_tasks = 0;
  if (config.cpu_style()) {
    const int64_t groups = cpu_groups(device, count(kept) * count(reduced) * variant.signature.slots.size());
    wanted_tasks = plan.units < device.compute_units ? groups : 0;
  } else {
    // Neighbouring work-items must read neighbouring addresses.
    const int64_t side_by_side = variant.along ? 1 : std::min(power_of_two_above(plan.units), kGpuAdjacentItems);
    plan.items_per_task = std::min(power_of_two_above(plan.segments / kGpuStepsPerItem), config.group / side_by_side);
    wanted_tasks = device.compute_units * kGpuGroupsPerUnit * config.group / plan.items_per_task;
  }
  const int64_t per_item = plan.segments / plan.items_per_task;
  const int64_t for_speed = std::min(wanted_tasks / plan.units, per_item / kGpuStepsPerItem);
  const int64_t steps = count(reduced) / (step * plan.items_per_task);
  const int64_t for_accuracy = steps / (config.cpu_style() ? kCpuStepsPerSplit : kGpuStepsPerSplit);
  // Down long columns, a CPU waits for memory at each step, unless neighbouring columns are taken a few rows at a time.
  const bool far_apart =
      !variant.along && std::abs(reduced[0].strides[0]) >= kFarApart && count(reduced) >= 2 * kBandRows;
  const bool banded = config.cpu_style() && far_apart && count(kept) * count(reduced) >= kBeyondCache;
  if (banded) {
    plan.segment_length = kBandRows;
    plan.segments_per_line = ceil_div(reduced[0].size, kBandRows);
    plan.segments = count(reduced) / reduced[0].size * plan.segments_per_line;
  }
  plan.splits =
      std::clamp<int64_t>(std::max({for_speed, for_accuracy, banded ? count(reduced) / kBandRows : 1}), 1, kMostSplits);
  return plan;
}

}  // namespace

AxisSet axes_from(int first, int rank) { return (1U << rank) - (1U << first); }

AxisSet only_axis(int axis) { return 1U << axis; }

Dims reduced_shape(Dims shape, AxisSet axes) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) shape[axis] = 1;
  }
  return shape;
}

int64_t row_length(const Dims& shape, AxisSet axes) { return product(reduced_shape(shape, ~axes)); }

void reduce(const Target& target, Formula formula, const Operands& inputs, AxisSet axes, const Results& results,
            std::optional<DType> math) {
  Binding binding(target, formula, inputs, math);
  binding.add_outputs(results.per_element);
  binding.add_outputs(results.per_row);
  const Dims& shape = binding.shape();
  for (const Operand& output : results.per_row) {
    require(!output.is_tensor() || output.view.with_rank(shape.size()).shape == reduced_shape(shape, axes),
            "the result has shape {}, but the output has {}", reduced_shape(shape, axes), output.view.shape);
  }

  Axes kept;
  Axes reduced;
  for (int axis = 0; axis < shape.size(); ++axis) (axes[axis] ? reduced : kept).push_back(binding.axis(axis));
  if (count(kept) == 0) return;
  kept = simplified(kept, 0);
  reduced = simplified(reduced, 0);
  if (kept.empty()) kept.push_back({});
  if (reduced.empty()) reduced.push_back({});

  const bool along = spacing(reduced[0], 0) <= spacing(kept[0], 0);
  ReduceVariant variant{.along = along,
                        .kept_rank = std::max(kept.size(), kUsualRank),
                        .reduced_rank = std::max(reduced.size(), kUsualRank),
                        .per_element = results.per_element.size(),
                        .signature = binding.signature(along ? reduced[0] : kept[0]),
                        .sub_groups = usable_sub_groups(target)};
  KernelConfig& config = variant.signature.config;
  // Walking down columns, a CPU should use all of each cache line that it fetches.
  if (!along && config.cpu_style()) config.width = std::max(config.width, 64 / size_of(config.math));
  // A task's work-items meet in local memory, with a vector each.
  if (!config.cpu_style()) config.width = std::min(config.width, 8);

  ReduceParams plan = make_plan(target.capabilities(), variant, kept, reduced);
  const Tree& tree = formula.tree();
  const Temporary partials =
      target.temporary(DType::kUInt64, {plan.splits > 1 ? tree.combined : 0, plan.units, plan.splits, config.width});
  plan.partials = partials.element_offset();

  // Split rows take a launch for each pass, and a last one for the results.
  const bool writes_elements = std::ranges::any_of(results.per_element, &Operand::is_tensor);
  for (plan.phase = plan.splits > 1 ? 0 : tree.passes; plan.phase <= tree.passes; ++plan.phase) {
    const bool rows_only = plan.phase == tree.passes && !writes_elements;
    const int64_t tasks = plan.units * (rows_only ? 1 : plan.splits);
    if (config.cpu_style()) {
      const int64_t cost = product(shape) * binding.operands().size();
      plan.share = ceil_div(tasks, cpu_groups(target.capabilities(), cost));
    }
    Arguments arguments;
    binding.add_arguments(arguments, {{kept, variant.kept_rank}, {reduced, variant.reduced_rank}});
    arguments.write(partials.range()).add(plan).add(tasks);
    target.launch(variant,
                  {.groups = ceil_div(tasks, plan.share * config.group / plan.items_per_task),
                   .group_size = config.group,
                   .work = product(shape) * binding.operands().size() * kWorkPerElement},
                  arguments);
  }
}

}  // namespace paddle_opencl::compute
