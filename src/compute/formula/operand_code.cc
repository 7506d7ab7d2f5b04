#include "compute/formula/operand_code.h"

#include "compute/core/outline.cl.h"
#include "compute/formula/job.cl.h"
#include "compute/formula/operands.cl.h"
#include "device/stream/batcher.h"

namespace paddle_opencl::compute {
namespace {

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
  if (slot.kind == Operand::Kind::kFaults) return fmt::format("{{buffer{0}, geometry_.offset[{0}]}}", operand);
  if (slot.kind == Operand::Kind::kScalar)
    return fmt::format("SCALAR({}, {}, {})", info(slot.dtype).opencl, bits, operand);
  if (slot.kind == Operand::Kind::kPosition) return fmt::format("POSITION({}, {})", operand, step);
  if (slot.kind == Operand::Kind::kTensor)
    return decoded(slot.dtype, fmt::format("LOAD({}, {}, {})", bits, operand, step));
  const char* picker = signature.slots[operand - 1].access == Access::kBroadcast ? "run" : "lanes";
  return decoded(slot.dtype, fmt::format("PICK({}, {}, {}, {}, {})", picker, bits, operand, step,
                                         value_of(signature, operand - 1)));
}

Emitter::Loaded load(const Signature& signature, OperandSet held, int operand, std::string_view keys) {
  const Slot& slot = signature.slots[operand];
  const Variable& parameter = signature.formula.tree().variables[operand];
  require(slot.kind != Operand::Kind::kAbsent, "the input '{}' is missing", parameter.name);
  require((slot.kind == Operand::Kind::kFaults) == (parameter.type.kind == Type::Kind::kFaults),
          "Operand::faults() goes with a parameter named faults, but input {} is '{}'", operand, parameter.name);
  if (parameter.type.kind == Type::Kind::kTable) {
    require(slot.kind == Operand::Kind::kIndexed, "the table '{}' needs Operand::indexed()", parameter.name);
    const std::string bits = fmt::format("PICK(table, {}, {}, {}, {})", storage_type(slot.dtype), operand,
                                         lane_step(signature, operand), keys);
    return {.code = decoded(slot.dtype, bits), .dtype = working_type(slot.dtype)};
  }
  return {.code = held[operand] ? decoded(slot.dtype, fmt::format("held{}_[slot_]", operand))
                                : value_of(signature, operand),
          .dtype = working_type(slot.dtype)};
}

struct Buffer {
  std::string_view type;
  std::string name;
};

std::vector<Buffer> buffers_of(const Signature& signature) {
  std::vector<Buffer> buffers;
  for (int i = 0; i < signature.slots.size(); ++i) {
    const auto& [kind, dtype, access] = signature.slots[i];
    if (kind != Operand::Kind::kTensor && kind != Operand::Kind::kIndexed && kind != Operand::Kind::kFaults) continue;
    buffers.push_back(
        {kind == Operand::Kind::kFaults ? "IndexFault" : storage_type(dtype), fmt::format("buffer{}", i)});
  }
  return buffers;
}

}  // namespace

OperandCode::OperandCode(const Signature& signature, OperandSet held)
    : signature_(signature),
      held_(held),
      emitter_(signature.formula, signature.config.math, std::bind_front(load, std::cref(signature), held)) {
  const Tree& tree = emitter_.tree();
  const int outputs = signature.slots.size() - signature.inputs;
  require(tree.parameter_count == signature.inputs && std::ssize(tree.results) == outputs,
          "the formula '{}' got {} inputs and {} outputs", tree.name, signature.inputs, outputs);
}

std::string OperandCode::preamble(int axes, int lane_axis, bool batched) const {
  std::string text = prelude(signature_.config) + emitter_.libraries() + "#define BUFFERS ";
  for (const auto& [type, name] : buffers_of(signature_)) text += fmt::format("global {}* {}, ", type, name);
  if (batched && !signature_.config.cpu_style()) text += "\n#define GEOMETRY_SPACE global";
  return text + fmt::format("\n#define OPERANDS {}\n#define AXES {}\n#define LANE_AXIS {}\n{}", signature_.slots.size(),
                            axes, lane_axis, source::operands);
}

std::string OperandCode::job(bool batched, bool with_scratch) const {
  std::vector<Buffer> buffers = buffers_of(signature_);
  std::string arguments;
  if (!batched) {
    for (const Buffer& each : buffers) arguments += each.name + ", ";
    return fmt::format("#define JOBS 1\n#define SCRATCH {}\n#define ARGUMENTS {}geometry_, {}params_\n{}{}",
                       with_scratch ? "global ulong* scratch_," : "", arguments, with_scratch ? "scratch_, " : "",
                       source::outline, source::job);
  }
  if (with_scratch) buffers.push_back({"ulong", "scratch_"});
  const int jobs = batch_capacity(static_cast<int>(buffers.size()));
  std::string parameters;
  std::string choice;
  for (const auto& [type, name] : buffers) choice += fmt::format("global {0}* {1} = {1}_0; ", type, name);
  for (int job = 0; job < jobs; ++job) {
    std::vector<std::string> assignments;
    for (const auto& [type, name] : buffers) {
      parameters += fmt::format(", global {}* {}_{}", type, name, job);
      arguments += fmt::format(", {}_{}", name, job);
      assignments.push_back(fmt::format("{0} = {0}_{1}", name, job));
    }
    if (job > 0) choice += fmt::format("TAKE_JOB({}, ({})) ", job, fmt::join(assignments, ", "));
  }
  return fmt::format(
      "#define JOBS {}\n#define ALL_BUFFERS {}\n#define ARGUMENTS jobs_, first_groups_{}\n#define CHOOSE_BUFFERS "
      "{}\n{}{}",
      jobs, parameters, arguments, choice, source::outline, source::job);
}

std::string OperandCode::holding() const {
  std::string declarations;
  std::string loads;
  for (int i = 0; i < signature_.inputs; ++i) {
    if (!held_[i]) continue;
    const std::string_view bits = storage_type(signature_.slots[i].dtype);
    declarations += fmt::format("VEC({}) held{}_[4]; ", bits, i);
    loads += fmt::format("held{0}_[slot_] = LOAD({1}, {0}, {2}); ", i, bits, lane_step(signature_, i));
  }
  return fmt::format("#define DECLARE_HELD {}\n#define HOLD_OPERANDS {}\n", declarations, loads);
}

std::vector<Expr> OperandCode::wanted(int first, int last) const {
  std::vector<Expr> results;
  for (int i = first; i < last; ++i) {
    if (signature_.slots[signature_.inputs + i].kind != Operand::Kind::kAbsent)
      results.push_back(emitter_.tree().results[i]);
  }
  return results;
}

std::string OperandCode::stores(int first, int last) const {
  std::string text;
  for (int i = first; i < last; ++i) {
    const int operand = signature_.inputs + i;
    const Slot& slot = signature_.slots[operand];
    if (slot.kind == Operand::Kind::kAbsent) continue;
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
