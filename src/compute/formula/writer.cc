#include "compute/formula/writer.h"

#include "compute/formula/check_index.cl.h"
#include "compute/formula/maths.cl.h"
#include "compute/formula/operands.cl.h"
#include "compute/map/soft_float64.cl.h"
#include "compute/random/philox.cl.h"

namespace paddle_opencl::compute {
namespace {

using Kind = Operand::Kind;

// A library joins a program when the formula calls a function with its prefix.
constexpr auto kLibraries = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"check_index", source::check_index},
    {"soft_", source::soft_float64},
    {"random_", source::philox},
});

}  // namespace

Writer::Writer(const Signature& signature) : signature_(signature), syntax_(parse(signature.formula)) {
  require(std::ssize(syntax_.parameters) == signature.inputs &&
              std::ssize(syntax_.results) == signature.slots.size() - signature.inputs,
          "the formula '{}' got {} inputs and {} outputs", signature.formula, signature.inputs,
          signature.slots.size() - signature.inputs);
}

std::string Writer::preamble(int axes, int lane_axis) const {
  std::string text = prelude(signature_.dialect);
  text += fmt::format("#define FLOATING {:d}\n{}", is_float(signature_.dialect.math), source::maths);
  for (const auto& [prefix, library] : kLibraries) {
    if (signature_.formula.find(prefix) != Formula::npos) text += library;
  }
  text += "#define BUFFERS ";
  for (int i = 0; i < signature_.slots.size(); ++i) {
    const Slot& slot = signature_.slots[i];
    if (slot.kind == Kind::kTensor) text += fmt::format("global {}* buffer{}, ", info(bits_type(slot.dtype)).opencl, i);
    if (slot.kind == Kind::kFaults) text += fmt::format("global Fault* buffer{}, ", i);
  }
  return text + fmt::format("\n#define OPERANDS {}\n#define AXES {}\n#define LANE_AXIS {}\n{}", signature_.slots.size(),
                            axes, lane_axis, source::operands);
}

std::string Writer::lane_step(int operand) const {
  const Access access = signature_.slots[operand].access;
  if (access == Access::kStrided) return fmt::format("STRIDE(LANE_AXIS, {})", operand);
  return access == Access::kContiguous ? "1" : "0";
}

std::string Writer::load(int operand) const {
  const Slot& slot = signature_.slots[operand];
  const Declaration& parameter = syntax_.parameters[operand];
  std::string value;
  switch (slot.kind) {
    case Kind::kTensor:
      value = decoded(slot.dtype,
                      fmt::format("LOAD({}, {}, {})", info(bits_type(slot.dtype)).opencl, operand, lane_step(operand)));
      break;
    case Kind::kScalar:
      value = fmt::format("SCALAR({}, {}, {})", info(slot.dtype).opencl, info(bits_type(slot.dtype)).opencl, operand);
      break;
    case Kind::kPosition:
      value = fmt::format("POSITION({}, {})", operand, lane_step(operand));
      break;
    case Kind::kFaults:
      return fmt::format("const Faults {0} = {{buffer{1}, geometry_.offset[{1}]}}; ", parameter.name, operand);
    case Kind::kAbsent:
      fail(ErrorKind::kInvalidArgument, "the input '{}' is missing", parameter.name);
  }
  const DType type = type_of(parameter);
  return fmt::format("const VEC({}) {} = {}; ", info(type).opencl, parameter.name,
                     converted(math_type(slot.dtype), type, value));
}

std::string Writer::with_loads(std::string_view code) const {
  std::string text;
  for (int i = 0; i < signature_.inputs; ++i) {
    if (mentions(code, syntax_.parameters[i].name)) text += load(i);
  }
  return fmt::format("{{ {}{}}} ", text, code);
}

DType Writer::result_type(std::string_view result) const {
  for (const Step& step : syntax_.steps) {
    if (const auto named = std::ranges::find(step, result, &Definition::name); named != step.end()) {
      return type_of(*named);
    }
  }
  return signature_.dialect.math;
}

std::string Writer::stores(int first, int last) const {
  std::string text;
  for (int i = first; i < last; ++i) {
    const int operand = signature_.inputs + i;
    const Slot& slot = signature_.slots[operand];
    if (slot.kind == Kind::kAbsent) continue;
    const std::string_view result = syntax_.results[i];
    const DType type = result_type(result);
    // A bool may be a mask, which must not become T.
    const std::string value =
        slot.dtype == DType::kBool ? std::string(result) : fmt::format("(VEC({}))({})", info(type).opencl, result);
    text += fmt::format("STORE({}, {}, {}, {}); ", info(bits_type(slot.dtype)).opencl, operand, lane_step(operand),
                        encoded(type, slot.dtype, value));
  }
  return text;
}

}  // namespace paddle_opencl::compute
