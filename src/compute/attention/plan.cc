#include "compute/attention/plan.h"

#include <bit>

#include "compute/core/sub_group.h"
#include "compute/units/units.h"

namespace paddle_opencl::compute::attention {
namespace {

constexpr int kKeySide = 1 << KEY_SIDE;
constexpr int kValueSide = 1 << VALUE_SIDE;
constexpr int kBothSides = kKeySide | kValueSide;

constexpr int kCpuBlock = 32;
constexpr int kFmaCluster = 16;
constexpr int kSmallGroup = 64;
constexpr int kUsualGroup = 128;
// Several groups fit a core with this much each.
constexpr int64_t kUnitsLocalMemory = 40 << 10;
constexpr double kUnitsSpeedup = 8;

// A shorter split does not pay for the launch that joins them.
constexpr int64_t kLeastKeysToSplit = 512;
constexpr int64_t kMostSplits = 64;

int power_above(int64_t n) { return static_cast<int>(std::bit_ceil<uint64_t>(n)); }
int bits_in(int sides) { return std::popcount<unsigned>(sides); }

// Whether every `width` features of these tensors are an aligned vector.
bool are_aligned(std::initializer_list<View> views, int64_t width) {
  return std::ranges::all_of(views, [&](const View& view) {
    if (view.rank() == 0) return true;
    int64_t starts = view.element_offset() | view.shape[3];
    for (int axis = 0; axis < 3; ++axis) starts |= view.shape[axis] > 1 ? view.strides[axis] : 0;
    return starts % width == 0;
  });
}

bool are_inputs_aligned(const Pass& pass, int64_t width) {
  return are_aligned({pass.form.q, pass.form.k, pass.form.v, pass.dout}, width);
}

// Every slice repeats the dot products.
double products_of(const Pass& pass, const Plan& plan) {
  double products = 0;
  for (const Sides& sides : launches_of(pass.mode, plan.apart))
    products += plan.slices * bits_in(sides.dots) + bits_in(sides.adds);
  return products;
}

// Into so many slices, each a multiple of `unit`.
void cut(Plan& plan, int64_t features, int64_t slices, int64_t unit) {
  plan.slice = static_cast<int>(round_up(ceil_div(features, slices), unit));
  plan.slices = static_cast<int>(ceil_div(features, plan.slice));
}

// A `light` one has larger clusters, and so fewer sums for each work-item.
Plan few_queries(const Pass& pass, KernelConfig config, bool light) {
  Plan plan{.name = light ? "few_queries_light" : "few_queries",
            .method = Method::kFewQueries,
            .tile = power_above(pass.query_rows()),
            .cost = light ? 2.0 : 1.0};
  int cluster = 1;
  if (!config.cpu_style()) {
    // Sixteen bytes to a load, if the registers have room for as many sums.
    if (config.width == 4 && size_of(pass.form.q.dtype) == 2 && plan.tile == 1 && are_inputs_aligned(pass, 8))
      config.width = 8;
    config.group = std::min(config.group, kUsualGroup);
    const int64_t vectors = ceil_div(pass.features(), config.width);
    const int64_t most_bytes = light ? 64 : 128;
    cluster = std::min(power_above(vectors), 16);
    while (cluster < kSmallGroup &&
           plan.tile * ceil_div(vectors, cluster) * config.width * size_of(config.math) > most_bytes)
      cluster *= 2;
    // Each cluster's sums meet in local memory.
    if (cluster == kSmallGroup) config.group = kSmallGroup;
    plan.aligned = are_inputs_aligned(pass, config.width);
  }
  plan.config = config;
  plan.block = config.group / cluster * config.width;
  cut(plan, pass.features(), 1, int64_t{cluster} * config.width);
  return plan;
}

// Each cluster has half as many keys under way.
Plan narrow_few_queries(const Pass& pass, KernelConfig config) {
  config.width = 2;
  Plan plan = few_queries(pass, config, true);
  plan.name = "few_queries_narrow";
  plan.cost = 3;
  return plan;
}

bool has_few_queries(const Pass& pass, const KernelConfig& config) {
  // Beyond these, a tile wastes less on its empty rows than this kernel does on its sums across lanes, or local memory
  // runs out.
  const int64_t most_rows = config.cpu_style() ? config.width / 2 : 4;
  constexpr int64_t kMostRowBytes = 8 << 10;
  return pass.mode == Mode::kForward && pass.form.dropout == 0 && !pass.form.intervals && pass.form.mask_shift == 0 &&
         pass.query_rows() <= most_rows &&
         power_above(pass.query_rows()) * pass.features() * size_of(config.math) <= kMostRowBytes;
}

Plan on_cpu(const Capabilities& device, const Pass& pass, const KernelConfig& config) {
  // More rows share each block that is fetched, but the tile of a large head would leave the cache.
  const int most =
      pass.features() <= 256 && (device.vector_width == 16 || pass.owned_rows() > 2L * config.width) ? 4 : 2;
  Plan plan{
      .name = "cpu", .config = config, .block = kCpuBlock, .vectors = pass.owned_rows() <= config.width ? 1 : most};
  plan.tile = plan.vectors * config.width;
  cut(plan, pass.features(), 1, 16);
  return plan;
}

void add_fma_plans(Plans& plans, const Pass& pass, KernelConfig config) {
  const bool wide = size_of(config.math) == 8;
  if (wide) config.group = std::min(config.group, kUsualGroup);
  if (pass.owned_rows() <= kSmallGroup / kFmaCluster * config.width) config.group = kSmallGroup;
  const auto add = [&](std::string_view name, bool apart, int width, int64_t widest) {
    config.width = width;
    Plan plan{.name = name,
              .method = Method::kFma,
              .config = config,
              .tile = config.group / kFmaCluster * width,
              .block = 4 * kFmaCluster,
              .aligned = are_inputs_aligned(pass, width),
              .apart = apart};
    // The matrix of weights has no features.
    const int64_t features = pass.mode == Mode::kWeights ? 1 : pass.features();
    cut(plan, features, ceil_div(features, widest), 2L * kFmaCluster);
    // With half the rows, each read of local memory serves half as many multiply-adds.
    plan.cost = products_of(pass, plan) * (width == 2 ? 1.4 : 1);
    plans.push_back(plan);
  };
  const int64_t widest = wide ? 64 : 128;
  const bool owns_keys = pass.mode == Mode::kKeyGrad;
  add(owns_keys ? "together" : "whole", false, 4, widest);
  if (owns_keys) add("apart", true, 4, widest);
  add("narrow", owns_keys, 2, widest);
  if (plans.back().slice > widest / 2) add("sliced", owns_keys, 2, widest / 2);
}

// A work-item's registers, and a group's bytes of local memory, for the launch that needs the most. See tiles_units.cl.
std::pair<int64_t, int64_t> needs_of(const Pass& pass, const UnitShape& shape, const Plan& plan) {
  const auto [dots, adds] = launches_of(pass.mode, plan.apart)[0];
  const int64_t features = int64_t{plan.slices} * plan.slice;
  const int64_t sums = (bits_in(adds) * plan.slice + bits_in(dots) * plan.block * 3L / 2) * shape.columns / shape.lanes;
  const int64_t owned = plan.keeps_owned ? bits_in(dots) * features / 16 * shape.right_words : 0;
  const int64_t fetched = shape.copies_ahead ? 0 : 16 * ceil_div(plan.block * features / 16, plan.config.group);
  // Addresses, and the operands that are under way. Only Intel's keep what a sub-group shares out of these registers.
  const int64_t others = (shape.lanes == 32 ? 16 + 8 * shape.right_words : 48) +
                         (pass.form.mask || pass.form.intervals || pass.form.pages ? 16 : 0) +
                         (pass.form.dropout > 0 ? 24 : 0);
  const int64_t rows = shape.slab_bytes(plan.block, features);
  const int64_t bytes =
      shape.transposes ? 2 * rows : bits_in(dots) * rows + bits_in(adds) * shape.slab_bytes(plan.slice, plan.block);
  return {sums + owned + fetched + others, bytes * (shape.copies_ahead ? 2 : 1)};
}

// The cheapest that fits so many registers, by estimate.
std::optional<Plan> on_units(const Capabilities& device, const Pass& pass, KernelConfig config, int64_t registers) {
  const UnitShape& shape = shape_of(device.matrix_units);
  config.width = 2;
  config.group = std::min(config.group, kUsualGroup);
  Plan plan{.method = Method::kUnits,
            .config = config,
            .tile = config.group / shape.lanes * shape.columns,
            .vectors = shape.item_columns,
            .aligned = true};
  std::optional<Plan> best;
  for (int choice = 0; choice < (pass.mode == Mode::kKeyGrad ? 4 : 2); ++choice) {
    plan.keeps_owned = choice % 2 == 0;
    plan.apart = choice >= 2;
    for (const int slices : {1, 2, 4}) {
      cut(plan, pass.features(), slices, 16);
      // Intel's CPU compiler, which tests these kernels, mixes up two results of a single fragment each.
      plan.slice = std::max(plan.slice, 32);
      plan.slices = static_cast<int>(ceil_div(pass.features(), plan.slice));
      for (plan.block = 64; plan.block >= 16; plan.block /= 2) {
        // Each block pays for its barriers, and for reading the owned rows if they are not kept.
        plan.cost = products_of(pass, plan) * (1 + (plan.keeps_owned ? 8.0 : 24.0) / plan.block) / kUnitsSpeedup;
        const auto [needed, bytes] = needs_of(pass, shape, plan);
        const bool fits = needed <= registers && bytes <= std::min(device.local_memory, kUnitsLocalMemory);
        if (fits && (!best || plan.cost < best->cost)) best = plan;
      }
    }
  }
  return best;
}

void add_units_plans(Plans& plans, const Target& target, const Pass& pass, const KernelConfig& config) {
  if (pass.mode == Mode::kWeights || pass.form.q.shape[3] == 0 || pass.form.v.shape[3] == 0 ||
      !are_inputs_aligned(pass, 8) || !are_aligned({pass.first_result, pass.second_result}, 2) ||
      usable_matrix_units(target, pass.form.q.dtype) == MatrixUnits::kNone || usable_sub_groups(target).size == 1) {
    return;
  }
  for (const auto& [name, registers] :
       {std::pair{"units", 250}, std::pair{"units_light", 220}, std::pair{"units_lightest", 180}}) {
    std::optional<Plan> plan = on_units(target.capabilities(), pass, config, registers);
    if (!plan) continue;
    plan->name = name;
    plans.push_back(*plan);
  }
}

// As many as give every core enough groups.
int64_t splits_for(const Capabilities& device, const Pass& pass, const Plan& plan) {
  if (pass.mode != Mode::kForward || pass.form.most_keys < kLeastKeysToSplit) return 1;
  const bool reads_only = plan.method == Method::kFewQueries && !device.cpu_style();
  const int64_t wanted = device.compute_units * (reads_only ? 4 : 2);
  const int64_t shortest = reads_only ? 128 : 256;
  return std::clamp<int64_t>(wanted / plan.groups(pass), 1, std::min(pass.form.most_keys / shortest, kMostSplits));
}

}  // namespace

FixedVector<Sides, 2> launches_of(Mode mode, bool apart) {
  if (mode == Mode::kForward) return {{kKeySide, kValueSide}};
  if (mode == Mode::kWeights) return {{kKeySide, 0}};
  if (mode == Mode::kQueryGrad) return {{kBothSides, kKeySide}};
  if (apart) return {{kBothSides, kKeySide}, {kKeySide, kValueSide}};
  return {{kBothSides, kBothSides}};
}

Plans plans_for(const Target& target, const Pass& pass) {
  const Capabilities& device = target.capabilities();
  const Attention& form = pass.form;
  const int64_t reach = std::max({largest_index(form.q), largest_index(form.k), largest_index(form.v),
                                  largest_index(pass.first_result), largest_index(pass.second_result),
                                  largest_index(pass.dout), largest_index(pass.stats), pass.mask().highest()});
  const KernelConfig config = config_for(device, math_type(form.q.dtype), reach);
  Plans plans;
  if (has_few_queries(pass, config)) {
    plans.push_back(few_queries(pass, config, false));
    if (!config.cpu_style()) {
      plans.push_back(few_queries(pass, config, true));
      plans.push_back(narrow_few_queries(pass, config));
    }
  } else if (config.cpu_style()) {
    plans.push_back(on_cpu(device, pass, config));
  } else {
    add_fma_plans(plans, pass, config);
    add_units_plans(plans, target, pass, config);
  }
  for (Plan& plan : plans) plan.splits = splits_for(device, pass, plan);
  return plans;
}

}  // namespace paddle_opencl::compute::attention
