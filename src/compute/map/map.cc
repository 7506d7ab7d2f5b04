#include "compute/map/map.h"

#include "compute/formula/functions.h"
#include "compute/formula/operand_code.h"
#include "compute/map/map.cl.h"
#include "compute/map/map_params.cl.h"
#include "compute/map/transpose.h"

namespace paddle_opencl::compute {
namespace {

// Lower ranks are padded to this, so that a batch of 1 needs no program of its own.
constexpr int kUsualRank = 3;

constexpr std::string_view kIdentity = "x => x";

// In elements.
constexpr int64_t kCacheLine = 16;
constexpr int64_t kShortLine = 3;
constexpr int64_t kLongLine = 4096;
constexpr int64_t kLargeInput = 1 << 16;

// Whether a step is so short that a second copy of it is quick to build, and pays.
bool is_light(const Signature& signature) {
  const Tree& tree = signature.formula.tree();
  bool light = std::ranges::none_of(signature.slots, [](const Slot& each) { return each.access == Access::kStrided; });
  const auto weigh = [&](const Node& node) {
    const Function* called = node.kind == Node::Kind::kCall ? find_function(node.text) : nullptr;
    if (called != nullptr && (called->library != nullptr || called->prototype.lanes == Lanes::kFloats)) light = false;
  };
  for (const Variable& step : tree.steps()) each_node(*step.value, weigh);
  for (const Expr& result : tree.results) each_node(*result, weigh);
  return light;
}

struct MapVariant {
  int rank;
  Signature signature;
  bool batched = false;
  friend auto operator<=>(const MapVariant&, const MapVariant&) = default;

  Source source() const {
    const OperandCode code(signature);
    const int results = signature.slots.size() - signature.inputs;
    const std::string body = code.emitter().body(code.wanted(0, results)) + code.stores(0, results);
    std::string look_ahead;
    for (int i = 1; i < signature.inputs; ++i) {
      if (signature.slots[i].kind == Operand::Kind::kIndexed && signature.slots[i - 1].access == Access::kBroadcast) {
        look_ahead += fmt::format("ASK_FOR_ROW({}, {}) ", i, i - 1);
      }
    }
    return {
        .kernel_name = "map",
        .text = fmt::format(
            "{}{}typedef MapParams Params;\n{}#define LIGHT {:d}\n#define BODY {{ {}}}\n#define LOOK_AHEAD {{ {}}}\n{}",
            code.preamble(rank, 0, batched), source::map_params, code.job(batched, false), is_light(signature), body,
            look_ahead, source::map)};
  }
};

// Whether views of one layout, `shift` elements apart, lie in each other's gaps along some axis.
bool interleave(const View& view, int64_t shift) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    const int64_t period = std::abs(view.strides[axis]);
    if (period == 0) continue;
    int64_t extent = 1;  // of the axes that do not step by whole periods
    for (int other = 0; other < view.rank(); ++other) {
      if (view.strides[other] % period != 0) extent += std::abs(view.strides[other]) * (view.shape[other] - 1);
    }
    const int64_t phase = std::abs(shift) % period;
    if (phase >= extent && period - phase >= extent) return true;
  }
  return false;
}

// Whether writing `output` can change an element of `input` before it is read.
bool clobbers(const Operand& output, const Operand& input) {
  if (!output.is_tensor() || !input.is_tensor() || !overlap(output.view, input.view)) return false;
  const View& a = output.view;
  const View& b = input.view;
  if (a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides) {
    return a.offset != b.offset && !interleave(a, (a.offset - b.offset) / size_of(a.dtype));
  }
  if (a.offset != b.offset || size_of(a.dtype) != size_of(b.dtype)) return true;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (broadcast_stride(a, axis, a.rank()) != broadcast_stride(b, axis, a.rank())) return true;
  }
  return false;
}

// Whether a large input is transposed against a dense output, and so is better transposed in tiles first.
bool lies_across(const Operand& input, const View& output) {
  const View& view = input.view;
  return input.is_tensor() && view.rank() > 1 && view.strides.back() >= kCacheLine && view.shape.back() >= kCacheLine &&
         output.strides.back() == 1 && view.size() >= kLargeInput && view.shape == output.shape;
}

void launch(const Target& target, const Binding& binding, int lead) {
  Axes axes;
  for (int axis = 0; axis < binding.shape().size(); ++axis) axes.push_back(binding.axis(axis));
  axes = simplified(axes, lead);
  if (axes.empty()) axes.push_back({});
  // A CPU moves a long strided line faster than many of a few elements, such as an image's colours.
  if (target.capabilities().cpu_style() && axes.size() > 1 && axes[0].size <= kShortLine && axes[1].size >= kLongLine &&
      axes[1].strides[lead] == axes[0].size) {
    std::swap(axes[0], axes[1]);
  }

  const MapVariant variant{.rank = std::max(axes.size(), kUsualRank), .signature = binding.signature(axes[0])};
  const KernelConfig& config = variant.signature.config;
  const int64_t per_line = ceil_div(axes[0].size, config.width);
  const int64_t vectors = count(axes) / axes[0].size * per_line;
  const int64_t cost = vectors * config.width * binding.operands().size();
  const int64_t share = config.cpu_style() ? ceil_div(vectors, cpu_groups(target.capabilities(), cost)) : 1;

  // What is changed in place has been fetched anyway.
  const View& result = binding.operands()[lead].view;
  const auto is_result = [&](const Operand& each) { return each.is_tensor() && overlap(each.view, result); };
  const bool past_cache = outgrows_cache(result) && std::ranges::count_if(binding.operands(), is_result) == 1;

  Arguments arguments;
  binding.add_arguments(arguments, {{axes, variant.rank}});
  arguments.add(MapParams{.per_line = per_line, .vectors = vectors, .share = share, .past_cache = past_cache ? 1 : 0});
  target.launch_job(variant,
                    {.groups = ceil_div(vectors, share * config.group),
                     .group_size = config.group,
                     .bytes = binding.bytes_of_walk({}, binding.outputs())},
                    arguments, binding.suits_batch());
}

}  // namespace

void move_bits(const Target& target, const View& from, const View& to) {
  if (!copy_in_tiles(target, from, to)) map(target, kIdentity, {from}, {to});
}

Temporary arange(const Target& target, int64_t count) {
  return mapped(target, "i => i", {Operand::index_along({count}, 0)}, DType::kInt64);
}

Temporary mapped(const Target& target, Formula formula, const Operands& inputs, DType dtype,
                 std::optional<DType> math) {
  Temporary result = target.temporary(dtype, common_shape(inputs));
  map(target, formula, inputs, {result}, math);
  return result;
}

void map(const Target& target, Formula formula, const Operands& inputs, const Operands& outputs,
         std::optional<DType> math) {
  const auto* lead = std::ranges::find_if(outputs, &Operand::is_tensor);
  if (lead == outputs.end() || lead->view.empty()) return;

  for (int i = 0; i < inputs.size(); ++i) {
    if (std::ranges::any_of(outputs, [&](const Operand& output) { return clobbers(output, inputs[i]); }) ||
        (lies_across(inputs[i], lead->view) && formula != kIdentity)) {
      const Temporary snapshot = target.temporary(inputs[i].view.dtype, inputs[i].view.shape);
      move_bits(target, inputs[i].view.bits(), snapshot.bits());
      Operands safe = inputs;
      safe[i] = snapshot;
      map(target, formula, safe, outputs, math);
      return;
    }
  }

  Binding binding(target, formula, inputs, math);
  binding.add_outputs(outputs);
  for (const Operand& output : outputs) {
    require(!output.is_tensor() || output.view.size() == product(binding.shape()),
            "the result has shape {}, but the output has {}", binding.shape(), output.view.shape);
  }
  launch(target, binding, inputs.size() + static_cast<int>(lead - outputs.begin()));
}

}  // namespace paddle_opencl::compute
