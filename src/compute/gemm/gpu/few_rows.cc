// The GPU's product of a few rows, as in decoding text.

#include <bit>

#include "compute/core/sub_group.h"
#include "compute/gemm/gpu/cost.h"
#include "compute/gemm/gpu/few_rows.cl.h"
#include "compute/gemm/gpu/geometry.h"

namespace paddle_opencl::compute::gemm {
namespace {

// Groups share more than kMostFewRows among them. Beyond this, a tile of 32 rows takes fewer instructions.
constexpr int64_t kMostRows = 12;
constexpr int64_t kMostSlices = 64;
constexpr int64_t kColumnsAlongK = 4;
constexpr int64_t kLongRowSum = 1 << 16;
constexpr int64_t kGroupsPerCore = 4;
constexpr double kRowsStartCost = 200;

struct Form {
  int rows;      // of a work-group
  bool along_k;  // which way b lies
  bool aligned;
  bool aligned_scales;
  int width;
  int group;
  friend auto operator<=>(const Form&, const Form&) = default;

  int64_t columns() const { return along_k ? kColumnsAlongK : width; }  // of a work-item
};

Form form_of(const Capabilities& device, const Problem& problem) {
  const int rows = static_cast<int>(ceil_div(problem.m.count, ceil_div(problem.m.count, kMostFewRows)));
  const Quantized* weights = problem.extras.quantized;
  const bool along_k = problem.k.stride[kB][0] == 1;
  // Sixteen bytes to a load, if the registers have room for as much of each row of a.
  const int width = std::clamp(16 / size_of(problem.b.dtype), 4, rows == 1 && along_k ? 16 : 8);
  const bool aligned = along_k
                           ? has_vectors(problem, kB, problem.k, width) && has_vectors(problem, kA, problem.k, width)
                           : has_vectors(problem, kB, problem.n, width);
  const int64_t group = std::min({device.work_group, device.tuning.group, int64_t{rows == 1 ? 256 : 128}});
  return {.rows = rows,
          .along_k = along_k,
          .aligned = aligned,
          .aligned_scales =
              weights != nullptr && (problem.n.count | weights->scales.element_offset()) % kColumnsAlongK == 0,
          .width = aligned ? width : 4,
          .group = static_cast<int>(std::bit_floor<uint64_t>(group))};
}

struct FewRowsVariant {
  Preamble preamble;
  Form form;
  SubGroups sub_groups;
  friend auto operator<=>(const FewRowsVariant&, const FewRowsVariant&) = default;

  Source source() const {
    return {.kernel_name = "few_rows",
            .text = fmt::format("{}#define MOST_SLICES {}\n#define ROWS {}\n#define ALONG_K {:d}\n#define VECTORS "
                                "{:d}\n#define SCALE_VECTORS {:d}\n{}{}",
                                preamble.source(), kMostSlices, form.rows, form.along_k, form.aligned,
                                form.aligned_scales, sub_group_source(sub_groups), source::few_rows)};
  }
};

Plans plans(const Capabilities& device, const Problem& problem, const Tile& /*tile*/) {
  if (device.cpu_style() || !problem.has_few_rows(kMostRows) || problem.ragged.range != NOT_RAGGED) return {};
  const Form form = form_of(device, problem);
  // Work-items with the same columns each sum a slice of k. The slices grow in number until there are enough groups.
  const int64_t loads = ceil_div(problem.k.count, form.along_k ? form.width : 4);
  const auto most = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min({loads, kMostSlices, int64_t{form.group}})));
  int64_t slices = std::min<int64_t>(most, form.along_k ? 32 : 8);
  const auto columns = [&] { return form.group / slices * form.columns(); };
  while (slices < most &&
         (columns() >= 2 * problem.n.count ||
          problem.batch.count * ceil_div(problem.m.count, form.rows) * ceil_div(problem.n.count, columns()) <
              kGroupsPerCore * device.compute_units)) {
    slices *= 2;
  }
  const GroupWork work{.items = static_cast<double>(form.group),
                       .fixed = form.group * kRowsStartCost,
                       .per_term = static_cast<double>(columns() * (form.rows + (form.aligned ? 2 : 6)))};
  return with_splits(device, problem, {.share_m = form.rows, .share_n = columns()}, work, problem.k.count / kLongRowSum,
                     16);
}

FewRowsVariant variant_of(const Target& target, const Problem& problem, const Plan& plan) {
  const Capabilities& device = target.capabilities();
  const Form form = form_of(device, problem);
  FewRowsVariant variant{
      .preamble = Preamble(device, problem, plan, form.group), .form = form, .sub_groups = usable_sub_groups(target)};
  variant.preamble.config.width = form.width;
  return variant;
}

Kernel& kernel(const Target& target, const Problem& problem, const Plan& plan) {
  return target.kernel(variant_of(target, problem, plan));
}

void launch(const Target& target, const Problem& problem, const Plan& plan, const View& result) {
  const FewRowsVariant variant = variant_of(target, problem, plan);
  const Quantized* weights = problem.extras.quantized;
  Arguments arguments;
  add_product(arguments, variant.preamble, problem, plan, result);
  arguments.add(static_cast<int32_t>(std::countr_zero<uint64_t>(plan.share_n / variant.form.columns())));
  arguments.add(static_cast<uint32_t>(weights != nullptr ? weights->group : 1));
  target.launch(variant,
                {.groups = plan.groups(problem),
                 .group_size = variant.form.group,
                 .work = problem.multiply_adds() * kWorkPerElement},
                arguments);
}

}  // namespace

const Method kFewRows{.plans = plans, .kernel = kernel, .launch = launch};

}  // namespace paddle_opencl::compute::gemm
