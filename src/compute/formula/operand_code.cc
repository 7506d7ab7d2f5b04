#include "compute/formula/operand_code.h"

#include "compute/formula/operands.cl.h"

namespace paddle_opencl::compute {
namespace {

using Kind = Operand::Kind;

std::string_view storage_type(DType dtype) {
  return info(bits_type(is_complex(dtype) ? math_type(dtype) : dtype)).opencl;
}

std::string lane_step(const Signature& signature, int operand) {
  const Access access = signature.slots[operand].access;
  if (access == Access::kStrided) return fmt::format("STRIDE(LANE_AXIS, {})", operand);
  return access == Access::kContiguous ? "1" : "0";
}

// In the operand's own working type.
std::string value_of(const Signature& signature, int operand) {
  const Slot& slot = signature.slots[operand];
  const std::string_view bits = storage_type(slot.dtype);
  const std::string step = lane_step(signature, operand);
  if (is_complex(slot.dtype)) return fmt::format("LOAD_COMPLEX({}, {})", operand, step);
  if (slot.kind == Kind::kFaults) return fmt::format("{{buffer{0}, geometry_.offset[{0}]}}", operand);
  if (slot.kind == Kind::kScalar) return fmt::format("SCALAR({}, {}, {})", info(slot.dtype).opencl, bits, operand);
  if (slot.kind == Kind::kPosition) return fmt::format("POSITION({}, {})", operand, step);
  if (slot.kind == Kind::kTensor) return decoded(slot.dtype, fmt::format("LOAD({}, {}, {})", bits, operand, step));
  const char* picker = signature.slots[operand - 1].access == Access::kBroadcast ? "run" : "lanes";
  return decoded(slot.dtype, fmt::format("PICK({}, {}, {}, {}, {})", picker, bits, operand, step,
                                         value_of(signature, operand - 1)));
}

Emitter::Loaded load(const Signature& signature, int operand) {
  const Slot& slot = signature.slots[operand];
  const Variable& parameter = signature.formula.tree().variables[operand];
  require(slot.kind != Kind::kAbsent, "the input '{}' is missing", parameter.name);
  require((slot.kind == Kind::kFaults) == (parameter.type.kind == Type::Kind::kFaults),
          "Operand::faults() goes with a parameter named faults, but input {} is '{}'", operand, parameter.name);
  return {.code = value_of(signature, operand), .dtype = working_type(slot.dtype)};
}

}  // namespace

OperandCode::OperandCode(const Signature& signature)
    : signature_(signature),
      emitter_(signature.formula, signature.config.math, std::bind_front(load, std::cref(signature))) {
  const Tree& tree = emitter_.tree();
  const int outputs = signature.slots.size() - signature.inputs;
  require(tree.parameter_count == signature.inputs && std::ssize(tree.results) == outputs,
          "the formula '{}' got {} inputs and {} outputs", tree.text, signature.inputs, outputs);
}

std::string OperandCode::preamble(int axes, int lane_axis) const {
  std::string text = prelude(signature_.config) + emitter_.libraries() + "#define BUFFERS ";
  for (int i = 0; i < signature_.slots.size(); ++i) {
    const Slot& slot = signature_.slots[i];
    if (slot.kind == Kind::kTensor || slot.kind == Kind::kIndexed) {
      text += fmt::format("global {}* buffer{}, ", storage_type(slot.dtype), i);
    }
    if (slot.kind == Kind::kFaults) text += fmt::format("global IndexFault* buffer{}, ", i);
  }
  return text + fmt::format("\n#define OPERANDS {}\n#define AXES {}\n#define LANE_AXIS {}\n{}", signature_.slots.size(),
                            axes, lane_axis, source::operands);
}

std::vector<Expr> OperandCode::wanted(int first, int last) const {
  std::vector<Expr> results;
  for (int i = first; i < last; ++i) {
    if (signature_.slots[signature_.inputs + i].kind != Kind::kAbsent) results.push_back(emitter_.tree().results[i]);
  }
  return results;
}

std::string OperandCode::stores(int first, int last) const {
  std::string text;
  for (int i = first; i < last; ++i) {
    const int operand = signature_.inputs + i;
    const Slot& slot = signature_.slots[operand];
    if (slot.kind == Kind::kAbsent) continue;
    const Node& result = *emitter_.tree().results[i];
    emitter_.require_storable(result, slot.dtype);
    const std::string value = emitter_.expression(result);
    const std::string step = lane_step(signature_, operand);
    text += is_complex(slot.dtype) ? fmt::format("STORE_COMPLEX({}, {}, {}); ", operand, step, value)
                                   : fmt::format("STORE({}, {}, {}, {}); ", storage_type(slot.dtype), operand, step,
                                                 encoded(emitter_.lanes_of(result.type), slot.dtype, value));
  }
  return text;
}

}  // namespace paddle_opencl::compute
