#include "compute/scan/scan.h"

#include <bit>

#include "compute/formula/operand_code.h"
#include "compute/formula/pass_code.h"
#include "compute/scan/products.formula.h"
#include "compute/scan/scan.cl.h"
#include "compute/scan/scan_params.cl.h"

namespace paddle_opencl::compute {
namespace {

constexpr int kUsualRank = 2;
// Splits share a long row out, and keep its sums accurate.
constexpr int64_t kMostSteps = 1024;
constexpr int64_t kFewestSteps = 8;
constexpr int64_t kLargestCluster = 32;
constexpr int64_t kGpuGroupsPerUnit = 4;

struct ScanVariant {
  bool along;  // whether vectors run along a row, or across neighbouring rows
  int kept_rank;
  Signature signature;
  SubGroups sub_groups;
  friend auto operator<=>(const ScanVariant&, const ScanVariant&) = default;

  Source source() const {
    const OperandCode code(signature);
    const Tree& tree = signature.formula.tree();
    require(tree.passes == 1 && tree.combined == std::ssize(tree.steps()), "the formula '{}' is not one pass",
            tree.text);
    const int results = signature.slots.size() - signature.inputs;
    return {.kernel_name = "scan",
            .text = fmt::format("{}{}{}#define ALONG {:d}\n#define KEPT {}\n#define RESULTS {{ {}{}}}\n{}",
                                code.preamble(kept_rank + 1, along ? kept_rank : 0), source::scan_params,
                                pass_code(code.emitter(), signature.config.math, sub_groups), along, kept_rank,
                                code.emitter().loads(code.wanted(0, results)), code.stores(0, results), source::scan)};
  }

  // For rows of that length.
  int64_t cluster(int64_t length) const {
    const auto vectors = static_cast<uint64_t>(ceil_div(length, signature.config.width));
    const int64_t most =
        std::min<int64_t>(sub_groups.size > 1 ? sub_groups.size : kLargestCluster, signature.config.group);
    return along ? std::min(static_cast<int64_t>(std::bit_ceil(vectors)), most) : 1;
  }
  int64_t steps(int64_t length) const {
    return along ? ceil_div(length, cluster(length) * signature.config.width) : length;
  }
};

int64_t steps_per_split(const Capabilities& device, const ScanVariant& variant, int64_t units, int64_t length) {
  const KernelConfig& config = variant.signature.config;
  const int64_t steps = variant.steps(length);
  // Splitting reads a row twice, so it pays only if it brings several times the work-items.
  const int64_t wanted = device.compute_units * (config.cpu_style() ? 1 : kGpuGroupsPerUnit * config.group);
  const int64_t for_speed = wanted / (units * variant.cluster(length));
  const int64_t most = for_speed < 4 || steps < 4 * kFewestSteps ? kMostSteps : ceil_div(steps, for_speed);
  return ceil_div(steps, ceil_div(steps, std::clamp(most, kFewestSteps, kMostSteps)));
}

}  // namespace

void scan(const Target& target, const Scan& form, Formula formula, Operands inputs, int axis, Operands outputs,
          std::optional<DType> math) {
  for (Operands* operands : {&inputs, &outputs}) {
    for (Operand& each : *operands) {
      require(!form.reverse || each.kind != Operand::Kind::kPosition, "a position cannot be scanned in reverse");
      if (form.reverse && each.is_tensor()) each.view = each.view.flipped(axis);
    }
  }
  Binding binding(target, formula, inputs, math);
  binding.add_outputs(outputs);
  const int64_t size = product(binding.shape());
  if (size == 0) return;
  const Axes row{binding.axis(axis)};
  Axes kept;
  for (int i = 0; i < binding.shape().size(); ++i) kept.push_back(i == axis ? Axis{} : binding.axis(i));
  kept = simplified(kept, 0);
  if (kept.empty()) kept.push_back({});

  const bool along = spacing(row[0], 0) <= spacing(kept[0], 0);
  ScanVariant variant{.along = along,
                      .kept_rank = std::max(kept.size(), kUsualRank),
                      .signature = binding.signature(along ? row[0] : kept[0]),
                      .sub_groups = usable_sub_groups(target)};
  KernelConfig& config = variant.signature.config;
  // Walking down columns, a CPU should use all of each cache line that it fetches.
  if (!along && config.cpu_style()) config.width = std::max(config.width, 64 / size_of(config.math));
  if (!config.cpu_style()) config.width = std::min(config.width, 8);

  const int64_t length = row[0].size;
  ScanParams plan{.units_per_line = ceil_div(kept[0].size, along ? 1 : config.width), .share = 1};
  plan.units = count(kept) / kept[0].size * plan.units_per_line;
  const int64_t steps = steps_per_split(target.capabilities(), variant, plan.units, length);
  plan.splits = ceil_div(variant.steps(length), steps);
  const Temporary partials = target.temporary(DType::kUInt64, {plan.splits > 1 ? formula.tree().combined : 0,
                                                               plan.units, plan.splits, along ? 1 : config.width});
  plan.partials = partials.element_offset();

  for (plan.phase = plan.splits > 1 ? SCAN_TOTALS : SCAN_RESULTS; plan.phase <= SCAN_RESULTS; ++plan.phase) {
    const bool of_totals = plan.phase == SCAN_CARRIES;
    plan.length = of_totals ? plan.splits : length;
    plan.cluster = variant.cluster(plan.length);
    plan.steps = of_totals ? variant.steps(plan.splits) : steps;
    plan.exclusive = of_totals || form.exclusive ? 1 : 0;
    plan.tasks = plan.units * (of_totals ? 1 : plan.splits);
    const int64_t cost = size / length * plan.length * (binding.operands().size() + 2);
    if (config.cpu_style()) plan.share = ceil_div(plan.tasks, cpu_groups(target.capabilities(), cost));
    Arguments arguments;
    binding.add_arguments(arguments, {{kept, variant.kept_rank}, {row, 1}});
    arguments.write(partials.range()).add(plan);
    target.launch(
        variant,
        {.groups = ceil_div(plan.tasks * plan.cluster, plan.share * config.group),
         .group_size = config.group,
         .work = cost * kWorkPerElement,
         .bytes = partials.range().bytes +
                  (of_totals ? 0 : binding.bytes_of_walk(0, plan.phase == SCAN_RESULTS ? binding.outputs() : 0))},
        arguments);
  }
}

void running_sum(const Target& target, const Scan& form, const View& from, const View& to) {
  scan(target, form, "x => total = SUM(x); total", {from.parts()}, 1, {to.parts()}, math_type(to.dtype));
}

Temporary running_sums(const Target& target, const View& vector, const Scan& form) {
  Temporary sums = target.temporary(DType::kInt64, {vector.size()});
  running_sum(target, form, vector.flat().around(0), sums.around(0));
  return sums;
}

void running_product(const Target& target, const Scan& form, const View& from, const View& to) {
  Formula formula = "x => product = PRODUCT(x); product";
  if (is_float(to.dtype)) {
    formula = "x => m, e = SCALED_PRODUCT(scaled(x, -exponent_of(x)), exponent_of(x)); scaled(m, e)";
  } else if (is_complex(to.dtype)) {
    formula = formulas::running_complex_product::definition();
  }
  scan(target, form, formula, {from}, 1, {to}, math_type(to.dtype));
}

}  // namespace paddle_opencl::compute
