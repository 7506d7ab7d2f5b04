#include "compute/epilogue/epilogue.h"

#include <bit>

#include "compute/copy/cast.h"
#include "compute/core/axes.h"
#include "compute/formula/emitter.h"
#include "compute/map/map.h"

namespace paddle_opencl::compute {
namespace {

using Broadcast = Epilogue::Variant::Broadcast;

std::optional<Broadcast> broadcast_of(const Operand& operand, const View& result) {
  const View& view = operand.view;
  if (operand.kind == Operand::Kind::kScalar && view.dtype == DType::kFloat64) return Broadcast::kNumber;
  if (!operand.is_tensor() || !view.dense() || overlap(view, result)) return std::nullopt;
  if (is_complex(view.dtype) || sum_type(view.dtype) != sum_type(result.dtype)) return std::nullopt;
  if (view.size() == 1) return Broadcast::kOne;
  // In this order, a bias keeps its program when the result is one row.
  if (view.size() == view.shape.back()) return Broadcast::kChannel;
  if (view.size() == result.size()) return Broadcast::kElement;
  return std::nullopt;
}

std::string load(Epilogue::Variant::Input input, int operand, DType math) {
  const auto [broadcast, dtype] = input;
  if (broadcast == Broadcast::kNumber) return fmt::format("(T)(epilogue_->operand{})", operand);
  constexpr auto kPlaces = std::to_array({"", ", 0", " + channel_, 1", " + at_, 1"});
  const std::string bits = fmt::format("load_{}(epilogue_->operand{}{}, count_)", info(bits_type(dtype)).opencl,
                                       operand, kPlaces.at(static_cast<size_t>(broadcast)));
  return converted(math_type(dtype), math, decoded(dtype, bits));
}

}  // namespace

bool Epilogue::fuses_into(const View& result) const {
  return std::ranges::all_of(operands, [&](const Operand& each) { return broadcast_of(each, result).has_value(); });
}

void Epilogue::apply(const Target& target, const View& sums, const View& result) const {
  if (formula.empty()) {
    cast(target, sums, result);
    return;
  }
  Operands inputs = operands;
  inputs.insert(0, sums);
  map(target, formula, inputs, {result});
}

Epilogue::Variant Epilogue::variant(const View& result) const {
  Variant found{.formula = formula};
  for (const Operand& each : operands)
    found.operands.push_back({broadcast_of(each, result).value_or(Broadcast::kNumber), each.view.dtype});
  return found;
}

void Epilogue::add_arguments(Arguments& arguments, DType math) const {
  for (const Operand& each : operands) {
    if (each.is_tensor()) {
      arguments.read(each.view.range()).add(each.view.element_offset());
    } else {
      add_number(arguments, math, std::bit_cast<double>(each.view.offset));
    }
  }
}

std::string Epilogue::Variant::source(const KernelConfig& config) const {
  std::string fields = "int unused; ";
  std::string parameters;
  std::string arguments;
  std::string values = "0";
  std::string prefetches;
  for (int i = 0; i < operands.size(); ++i) {
    if (operands[i].broadcast == Broadcast::kNumber) {
      fields += fmt::format("S operand{}; ", i);
      parameters += fmt::format(", S operand{}", i);
      arguments += fmt::format(", operand{}", i);
      values += fmt::format(", operand{}", i);
    } else {
      const std::string_view stored = info(bits_type(operands[i].dtype)).opencl;
      fields += fmt::format("global const {}* operand{}; ", stored, i);
      parameters += fmt::format(", global const {1}* operand{0}, long offset{0}", i, stored);
      arguments += fmt::format(", operand{0}, offset{0}", i);
      values += fmt::format(", operand{0} + offset{0}", i);
      if (operands[i].broadcast == Broadcast::kElement)
        prefetches += fmt::format("PREFETCH(epilogue->operand{} + at); ", i);
    }
  }
  const Emitter emitter(formula.empty() ? "sum => sum" : formula, config.math, [&](int parameter, auto /*keys*/) {
    return Emitter::Loaded{.code = parameter == 0 ? "sum_" : load(operands[parameter - 1], parameter - 1, config.math),
                           .dtype = config.math};
  });
  const Tree& tree = emitter.tree();
  require(tree.parameter_count == operands.size() + 1 && tree.results.size() == 1,
          "the formula '{}' does not make one value of a sum and {} operands", tree.text, operands.size());
  const Node& result = *tree.results[0];
  emitter.require_storable(result, config.math);
  // Mesa would keep a struct with padding in scratch memory.
  return fmt::format(
      "{}typedef struct __attribute__((packed)) {{ {}}} Epilogue;\n#define EPILOGUE_PARAMETERS {}\n"
      "#define EPILOGUE_ARGUMENTS {}\n#define EPILOGUE {{{}}}\n"
      "INLINE void prefetch_operands(const Epilogue* epilogue, Index at) {{ {}}}\n"
      "INLINE T finish(const Epilogue* epilogue_, T sum_, Index at_, Index channel_, int count_) {{ {}{}return {}; "
      "}}\n",
      formula.empty() ? "" : emitter.libraries(), fields, parameters, arguments, values, prefetches,
      config.narrow_result ? "CONTRACT " : "", emitter.body(tree.results),
      converted(emitter.lanes_of(result.type), config.math, emitter.expression(result)));
}

}  // namespace paddle_opencl::compute
