#include "compute/reduce/reduce.h"

#include <bit>

#include "compute/formula/pass_code.h"
#include "compute/reduce/reduce_params.cl.h"
#include "compute/reduce/variant.h"

namespace paddle_opencl::compute {
namespace {

// Lower ranks are padded to this, so that a batch of 1 needs no program of its own.
constexpr int kUsualRank = 2;
// With more, a launch has no room for the strides of a spare axis.
constexpr int kManyOperands = 15;
// A segment is summed alone before it joins the rest, and so is a split: three levels keep long sums accurate.
constexpr int64_t kCpuStepsPerSegment = 256;
constexpr int64_t kCpuStepsPerSplit = 65536;
constexpr int64_t kGpuStepsPerSplit = 1024;
constexpr int64_t kMostSplits = 256;
// A CPU gives each of many rows this short a lane, as a vector along one would be mostly empty.
constexpr int64_t kShortRow = 8;
constexpr int64_t kManyRows = 4096;
constexpr int64_t kBandRows = 32;
constexpr int64_t kFarApart = 256;
constexpr int64_t kBeyondCache = 1 << 19;
// A GPU work-item should take this many steps to pay for joining its result with the others'.
constexpr int64_t kGpuStepsPerItem = 4;
constexpr int64_t kGpuGroupsPerUnit = 4;
constexpr int64_t kGpuAdjacentItems = 32;
// With more in a pass, wide vectors would spill.
constexpr int64_t kMostWideValues = 6;
constexpr int64_t kHeldSegments = 4;
constexpr int64_t kMostExchangeBytes = 16 << 10;
constexpr int64_t kCachedRowBytes = 512 << 10;
// A job of a batch is not split, so it must be small enough for one core, or each of its rows for one group.
constexpr int64_t kLargestCpuJob = 1 << 18, kLongestGpuJobRow = 1 << 16;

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
    plan.items_per_task =
        std::min(power_of_two_above(ceil_div(plan.segments, kGpuStepsPerItem)), config.group / side_by_side);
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

// One call, planned.
class Reduction {
 public:
  Reduction(const Target& target, Formula formula, const Operands& inputs, AxisSet axes, const Results& results,
            std::optional<DType> math);

  // Whether later passes find a row without going to memory.
  bool stays_near() const;
  void run();

 private:
  // By the launch of the current phase.
  int most_gpu_lanes() const;
  int64_t bytes_moved() const;

  const Target& target_;
  const Tree& tree_;
  Binding binding_;
  bool writes_last_ = false;  // whether the results for each element take a walk of their own
  bool is_job_ = false;
  Axes kept_, reduced_;
  ReduceVariant variant_{};
  ReduceParams plan_{};
};

Reduction::Reduction(const Target& target, Formula formula, const Operands& inputs, AxisSet axes,
                     const Results& results, std::optional<DType> math)
    : target_(target), tree_(formula.tree()), binding_(target, formula, inputs, math) {
  binding_.add_outputs(results.per_element);
  binding_.add_outputs(results.per_row);
  const Dims& shape = binding_.shape();
  for (const Operand& output : results.per_row) {
    require(!output.is_tensor() || output.view.with_rank(shape.size()).shape == reduced_shape(shape, axes),
            "the result has shape {}, but the output has {}", reduced_shape(shape, axes), output.view.shape);
  }

  for (int axis = 0; axis < shape.size(); ++axis) (axes[axis] ? reduced_ : kept_).push_back(binding_.axis(axis));
  if (count(kept_) == 0) return;
  kept_ = simplified(kept_, 0);
  reduced_ = simplified(reduced_, 0);
  if (kept_.empty()) kept_.push_back({});
  if (reduced_.empty()) reduced_.push_back({});

  const bool is_short = target.capabilities().cpu_style() && count(reduced_) <= kShortRow && kept_[0].size >= kManyRows;
  const bool along = !is_short && spacing(reduced_[0], 0) <= spacing(kept_[0], 0);
  const bool writes_elements = std::ranges::any_of(results.per_element, &Operand::is_tensor);
  const bool writes_early = writes_elements && tree_.passes == 1 && results.per_element.size() <= tree_.early_results;
  writes_last_ = writes_elements && !writes_early;
  variant_ = {.along = along,
              .kept_rank = std::max(kept_.size(), kUsualRank),
              .reduced_rank = std::max(reduced_.size(), binding_.operands().size() > kManyOperands ? 1 : kUsualRank),
              .per_element = results.per_element.size(),
              .signature = binding_.signature(along ? reduced_[0] : kept_[0]),
              .sub_groups = usable_sub_groups(target),
              .writes_early = writes_early};
  KernelConfig& config = variant_.signature.config;
  // Walking down columns, a CPU should use all of each cache line that it fetches.
  if (!along && config.cpu_style()) config.width = std::max(config.width, 64 / size_of(config.math));
  if (!config.cpu_style()) {
    config.width = std::min(config.width, most_gpu_lanes());
    const int64_t exchanged = exchange_bytes(tree_, config.math) * (along ? 1 : config.width);
    while (config.group * exchanged > kMostExchangeBytes) config.group /= 2;
  }

  plan_ = make_plan(target.capabilities(), variant_, kept_, reduced_);
  is_job_ = binding_.suits_batch() &&
            (config.cpu_style() ? product(shape) <= kLargestCpuJob : count(reduced_) <= kLongestGpuJobRow);
  if (is_job_) plan_.splits = 1;
  if (is_job_ || plan_.splits > 1) return;
  if (config.cpu_style()) {
    variant_.held = along && writes_last_ && reduced_.size() == 1 && reduced_[0].size <= MOST_KEPT_TERMS &&
                    costly_sum(tree_) != nullptr;
  } else {
    variant_.held = tree_.passes + (writes_last_ ? 1 : 0) > 1 && plan_.segments <= kHeldSegments * plan_.items_per_task;
  }
}

bool Reduction::stays_near() const {
  const KernelConfig& config = variant_.signature.config;
  if (!config.cpu_style()) return variant_.held;
  const int64_t bytes = count(reduced_) * size_of(config.math);
  return plan_.splits == 1 ? bytes * (variant_.along ? 1 : config.width) <= kCachedRowBytes
                           : bytes * count(kept_) <= kCachedRowBytes;
}

// With more, a GPU would spill.
int Reduction::most_gpu_lanes() const {
  if (most_values(tree_) > kMostWideValues) return 2;
  const auto inputs = std::span(variant_.signature.slots).first(variant_.signature.inputs);
  const auto is_walked = [](const Slot& each) {
    return each.kind == Operand::Kind::kTensor && each.access != Access::kBroadcast;
  };
  const auto is_wide = [](const Slot& each) { return each.kind == Operand::Kind::kTensor && size_of(each.dtype) > 2; };
  return std::ranges::count_if(inputs, is_walked) > 1 && std::ranges::any_of(inputs, is_wide) ? 4 : 8;
}

int64_t Reduction::bytes_moved() const {
  const auto of_pass = [&](int pass) {
    return binding_.bytes_of_walk(pass, variant_.writes_early ? variant_.per_element : 0);
  };
  if (plan_.phase < tree_.passes) return of_pass(static_cast<int>(plan_.phase));
  if (variant_.held) return binding_.bytes_of_walk(0, binding_.outputs());
  int64_t bytes = binding_.bytes_of_walk({}, binding_.outputs());
  if (!writes_last_) bytes -= binding_.bytes_of_walk({}, variant_.per_element);
  for (int pass = 0; pass < tree_.passes && plan_.splits == 1; ++pass) bytes += of_pass(pass);
  return bytes;
}

void Reduction::run() {
  if (plan_.units == 0) return;
  const KernelConfig& config = variant_.signature.config;
  const int64_t values = plan_.splits > 1 ? tree_.passes * most_values(tree_) : 0;
  const Temporary partials = target_.temporary(DType::kUInt64, {values, plan_.units, plan_.splits, config.width});
  plan_.partials = partials.element_offset();
  const int64_t cost = product(binding_.shape()) * binding_.operands().size();

  // Split rows take a launch for each pass, and a last one for the results.
  for (plan_.phase = plan_.splits > 1 ? 0 : tree_.passes; plan_.phase <= tree_.passes; ++plan_.phase) {
    const bool rows_only = plan_.phase == tree_.passes && !writes_last_;
    plan_.tasks = plan_.units * (rows_only ? 1 : plan_.splits);
    if (config.cpu_style()) plan_.share = ceil_div(plan_.tasks, cpu_groups(target_.capabilities(), cost));
    Arguments arguments;
    binding_.add_arguments(arguments, {{kept_, variant_.kept_rank}, {reduced_, variant_.reduced_rank}});
    arguments.write(partials.range()).add(plan_);
    target_.launch_job(variant_,
                       {.groups = ceil_div(plan_.tasks, plan_.share * config.group / plan_.items_per_task),
                        .group_size = config.group,
                        .work = cost * kWorkPerElement,
                        .bytes = bytes_moved() + partials.range().bytes},
                       arguments, is_job_);
  }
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
  Reduction(target, formula, inputs, axes, results, math).run();
}

void reduce(const Target& target, const RowFormulas& formulas, const Operands& inputs, AxisSet axes,
            const Results& results) {
  Reduction near(target, formulas.near, inputs, axes, results, std::nullopt);
  if (near.stays_near()) {
    near.run();
  } else {
    reduce(target, formulas.online, inputs, axes, results);
  }
}

Temporary reduced(const Target& target, Formula formula, const Operands& inputs, AxisSet axes, DType dtype,
                  std::optional<DType> math) {
  Temporary result = target.temporary(dtype, reduced_shape(common_shape(inputs), axes));
  reduce(target, formula, inputs, axes, {.per_row = {result}}, math);
  return result;
}

int64_t read_largest(const Target& target, const View& integers, int64_t least) {
  return target.read(reduced(target, "x, least => top = MAX(x); larger(top, least)", {integers.flat(), least},
                             only_axis(0), DType::kInt64, DType::kInt64));
}

}  // namespace paddle_opencl::compute
