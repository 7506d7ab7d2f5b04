#include "compute/formula/writer.h"

#include "compute/formula/library/check_index.cl.h"
#include "compute/formula/library/complex.cl.h"
#include "compute/formula/library/maths.cl.h"
#include "compute/formula/library/philox.cl.h"
#include "compute/formula/library/soft_float64.cl.h"
#include "compute/formula/library/special.cl.h"
#include "compute/formula/operands.cl.h"

namespace paddle_opencl::compute {
namespace {

using Kind = Operand::Kind;

// A library joins a program when the formula calls a function with its prefix.
constexpr auto kLibraries = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"check_index", source::check_index},
    {"soft_", source::soft_float64},
    {"random_", source::philox},
    {"complex", source::complex},
    {"special_", source::special},
});

std::string_view storage_type(DType dtype) {
  return info(bits_type(is_complex(dtype) ? math_type(dtype) : dtype)).opencl;
}

}  // namespace

Writer::Writer(const Signature& signature) : signature_(signature), syntax_(parse(signature.formula)) {
  require(std::ssize(syntax_.parameters) == signature.inputs &&
              std::ssize(syntax_.results) == signature.slots.size() - signature.inputs,
          "the formula '{}' got {} inputs and {} outputs", signature.formula, signature.inputs,
          signature.slots.size() - signature.inputs);
}

std::string Writer::preamble(int axes, int lane_axis) const {
  std::string text = prelude(signature_.config);
  text += fmt::format("#define FLOATING {:d}\n{}", is_float(signature_.config.math), source::maths);
  for (const auto& [prefix, library] : kLibraries) {
    if (signature_.formula.find(prefix) != Formula::npos) text += library;
  }
  text += "#define BUFFERS ";
  for (int i = 0; i < signature_.slots.size(); ++i) {
    const Slot& slot = signature_.slots[i];
    if (slot.kind == Kind::kTensor || slot.kind == Kind::kIndexed) {
      text += fmt::format("global {}* buffer{}, ", storage_type(slot.dtype), i);
    }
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

std::string Writer::declared(const Declaration& declaration) const {
  const DType type = type_of(declaration);
  if (is_complex(type)) return fmt::format("Complex {}", declaration.name);
  return fmt::format("VEC({}) {}", info(type).opencl, declaration.name);
}

// Of a real operand, in its own math type.
std::string Writer::value_of(int operand) const {
  const Slot& slot = signature_.slots[operand];
  const std::string_view bits = storage_type(slot.dtype);
  const std::string step = lane_step(operand);
  if (slot.kind == Kind::kScalar) return fmt::format("SCALAR({}, {}, {})", info(slot.dtype).opencl, bits, operand);
  if (slot.kind == Kind::kPosition) return fmt::format("POSITION({}, {})", operand, step);
  if (slot.kind == Kind::kTensor) return decoded(slot.dtype, fmt::format("LOAD({}, {}, {})", bits, operand, step));
  const char* picker = signature_.slots[operand - 1].access == Access::kBroadcast ? "run" : "lanes";
  return decoded(slot.dtype,
                 fmt::format("PICK({}, {}, {}, {}, {})", picker, bits, operand, step, value_of(operand - 1)));
}

std::string Writer::load(int operand) const {
  const Slot& slot = signature_.slots[operand];
  const Declaration& parameter = syntax_.parameters[operand];
  require(slot.kind != Kind::kAbsent, "the input '{}' is missing", parameter.name);
  if (slot.kind == Kind::kFaults) {
    return fmt::format("const Faults {0} = {{buffer{1}, geometry_.offset[{1}]}}; ", parameter.name, operand);
  }
  const DType type = type_of(parameter);
  const DType math = signature_.config.math;
  std::string value;
  if (is_complex(slot.dtype)) {
    if (!is_complex(type) || math_type(slot.dtype) != math) {
      fail(ErrorKind::kUnsupported, "{} is not supported here", info(slot.dtype).name);
    }
    value = fmt::format("LOAD_COMPLEX({}, {})", operand, lane_step(operand));
  } else if (is_complex(type)) {
    value = fmt::format("complex_real({})", converted(math_type(slot.dtype), math, value_of(operand)));
  } else {
    value = converted(math_type(slot.dtype), type, value_of(operand));
  }
  return fmt::format("const {} = {}; ", declared(parameter), value);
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
  return signature_.config.math;
}

std::string Writer::stores(int first, int last) const {
  std::string text;
  for (int i = first; i < last; ++i) {
    const int operand = signature_.inputs + i;
    const Slot& slot = signature_.slots[operand];
    if (slot.kind == Kind::kAbsent) continue;
    const std::string_view result = syntax_.results[i];
    if (is_complex(slot.dtype)) {
      require(math_type(slot.dtype) == signature_.config.math, "the result cannot be {}", info(slot.dtype).name);
      text += fmt::format("STORE_COMPLEX({}, {}, {}); ", operand, lane_step(operand), result);
      continue;
    }
    const DType type = result_type(result);
    // A bool may be a mask, which must not become T.
    const std::string value =
        slot.dtype == DType::kBool ? std::string(result) : fmt::format("(VEC({}))({})", info(type).opencl, result);
    text += fmt::format("STORE({}, {}, {}, {}); ", storage_type(slot.dtype), operand, lane_step(operand),
                        encoded(type, slot.dtype, value));
  }
  return text;
}

}  // namespace paddle_opencl::compute
