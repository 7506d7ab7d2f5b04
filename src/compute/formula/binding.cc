#include "compute/formula/binding.h"

#include <bit>
#include <bitset>

#include "compute/core/batching.h"
#include "compute/formula/tree.h"
#include "device/diagnostics/counters.h"
#include "device/diagnostics/trace.h"

namespace paddle_opencl::compute {
namespace {

Access access_for(int64_t stride) {
  if (stride == 0) return Access::kBroadcast;
  return stride == 1 ? Access::kContiguous : Access::kStrided;
}

int64_t offset_argument(const Operand& operand) {
  if (operand.kind == Operand::Kind::kFaults) return OperationScope::current_id();
  return operand.has_buffer() ? operand.view.element_offset() : operand.view.offset;
}

}  // namespace

Binding::Binding(const Target& target, Formula formula, const Operands& inputs, std::optional<DType> math)
    : target_(target),
      formula_(formula),
      math_(math.value_or(math_type(inputs[0].view.dtype))),
      inputs_(inputs.size()) {
  for (const Operand& input : inputs) add(input);
}

void Binding::add_outputs(const Operands& outputs) {
  for (const Operand& output : outputs) add(output);
}

void Binding::add(const Operand& operand) {
  operands_.push_back(operand);
  View& view = operands_.back().view;
  shape_ = broadcast_shapes(shape_, view.shape);
  if (operand.kind == Operand::Kind::kScalar && view.dtype == DType::kFloat64 && math_ != DType::kFloat64) {
    view.dtype = DType::kFloat32;
    view.offset = std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(view.offset)));
  }
  require_arithmetic(target_.capabilities(), view.dtype);
}

Axis Binding::axis(int index) const {
  Axis result{.size = shape_[index]};
  for (int i = 0; i < operands_.size(); ++i) {
    result.strides[i] = broadcast_stride(operands_[i].view, index, shape_.size());
  }
  return result;
}

int64_t Binding::bytes_of(const Operand& operand) const {
  if (!operand.has_buffer()) return 0;
  const View& view = operand.view;
  int64_t elements = 1;
  for (int axis = 0; axis < view.rank(); ++axis) elements *= view.strides[axis] != 0 ? view.shape[axis] : 1;
  // Keys and windows may name an element many times.
  return std::min((operand.is_tensor() ? elements : product(shape_)) * size_of(view.dtype),
                  view.range(operand.largest_key).bytes);
}

int64_t Binding::bytes_of_walk(std::optional<int> pass, int results) const {
  if (!is_counting()) return 0;
  const Tree& tree = formula_.tree();
  std::vector<Expr> uses;
  int64_t bytes = 0;
  for (int i = 0; i < results; ++i) {
    if (operands_[inputs_ + i].is_tensor()) uses.push_back(tree.results[i]);
    bytes += bytes_of(operands_[inputs_ + i]);
  }
  for (const Variable& step : tree.steps()) {
    if (step.pass == pass) uses.push_back(step.value);
  }
  const std::bitset<kMaxOperands> read = parameters_behind(tree, uses);
  for (int i = 0; i < inputs_; ++i) bytes += read[i] || is_key(i) ? bytes_of(operands_[i]) : 0;
  return bytes;
}

bool Binding::suits_batch() const {
  return target_.batches() && product(shape_) <= largest_batched(target_.capabilities()) &&
         std::ranges::count(operands_, Operand::Kind::kFaults, &Operand::kind) == 0;
}

Signature Binding::signature(const Axis& lanes) const {
  Signature result{.inputs = inputs_, .formula = formula_};
  int64_t reach = product(shape_);
  int widest = 1;
  for (int i = 0; i < operands_.size(); ++i) {
    const Operand& operand = operands_[i];
    // Any access suits a single element, so it takes the usual one and needs no program of its own.
    const Access access = access_for(lanes.size == 1 && operand.is_tensor() ? 1 : lanes.strides[i]);
    result.slots.push_back({.kind = operand.kind, .dtype = operand.view.dtype, .access = access});
    reach = std::max(reach, largest_index(operand.view));
    // What is the same for a whole vector is hardly read. But a CPU has too few registers for wider vectors of it, and
    // a GPU needs them aligned.
    const bool suits_wider = !target_.capabilities().cpu_style() && lanes.size % 8 == 0;
    const bool is_shared =
        access == Access::kBroadcast && (is_key(i) || (suits_wider && size_of(operand.view.dtype) <= 4));
    if (operand.has_buffer() && !is_shared) widest = std::max(widest, size_of(operand.view.dtype));
  }
  result.config = config_for(target_.capabilities(), math_, reach);
  // Two registers at a time halve a CPU's loop overhead, and hide each other's waits. Philox has too few left for that.
  const auto is_random = [](const Variable& each) { return each.type == Type::vector(DType::kUInt64); };
  if (result.config.cpu_style() && is_float(math_) && std::ranges::none_of(formula_.tree().parameters(), is_random)) {
    result.config.width = std::min(2 * result.config.width, 16);
  }
  // A work-item needs to move 16 bytes at a time to reach the speed of memory.
  result.config.width = std::max(result.config.width, 16 / widest);
  if (!result.config.cpu_style()) result.config.width = std::min(result.config.width, formula_.tree().gpu_lanes);
  return result;
}

void Binding::add_arguments(Arguments& arguments, AxisGroups groups) const {
  Offsets offsets;
  for (int i = 0; i < operands_.size(); ++i) {
    const Operand& operand = operands_[i];
    if (operand.has_buffer()) {
      const BufferRange range = operand.view.range(operand.largest_key);
      arguments.read_or_write(range, i >= inputs_);
    }
    if (operand.kind == Operand::Kind::kFaults) arguments.add_fault_record();
    offsets.push_back(offset_argument(operand));
  }
  add_geometry(arguments, offsets, groups);
  if (const auto* seed = std::ranges::find(operands_, true, &Operand::is_random_state); seed != operands_.end()) {
    arguments.mark_random_state((seed - operands_.begin()) * sizeof(int64_t));
  }
}

}  // namespace paddle_opencl::compute
