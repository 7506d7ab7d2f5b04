#pragma once

#include "compute/core/program.h"
#include "compute/formula/formula.h"
#include "compute/formula/operand.h"

namespace paddle_opencl::compute {

// A formula that a kernel applies to its sums before it stores them. The sum is its first parameter.
//
// A `result` here is dense, with its channels last, and the operands broadcast against it.
struct Epilogue {
  Formula formula;  // or none
  Operands operands;

  // Whether a kernel can apply it: each tensor has one value, one for each channel, or one for each element.
  bool fuses_into(const View& result) const;
  // In a launch of its own.
  void apply(const Target& target, const View& sums, const View& result) const;

  // What a program needs to know of one that fuses.
  struct Variant {
    enum class Broadcast : uint8_t { kNumber, kOne, kChannel, kElement };
    struct Input {
      Broadcast broadcast = Broadcast::kNumber;
      DType dtype = DType::kFloat64;
      friend auto operator<=>(const Input&, const Input&) = default;
    };
    Formula formula;
    FixedVector<Input, kMaxOperands> operands;

    // For a program with Stored_out. A kernel ends its parameters with EPILOGUE_PARAMETERS, has `const Epilogue e =
    // EPILOGUE`, and calls finish(&e, sums, their offset in the result, the first one's channel, their count).
    std::string source(const KernelConfig& config) const;
    friend auto operator<=>(const Variant&, const Variant&) = default;
  };
  Variant variant(const View& result) const;
  void add_arguments(Arguments& arguments, DType math) const;
};

// What a kernel sums in, for a result of this dtype. Those of int8 are the levels of floats.
constexpr DType sum_type(DType result) { return result == DType::kInt8 ? DType::kFloat32 : math_type(result); }

struct ProgramWithEpilogue : Program {
  std::optional<Epilogue::Variant> epilogue;

  Source source() const { return Program::source(epilogue ? epilogue->source(config) : ""); }
  friend auto operator<=>(const ProgramWithEpilogue&, const ProgramWithEpilogue&) = default;
};

// Has `produce(to, epilogue)` write the result, with the epilogue if that fuses, and otherwise with none.
template <class Produce>
void with_epilogue(const Target& target, const Epilogue& epilogue, const View& result, bool can_fuse, Produce produce) {
  if (epilogue.formula.empty() || (can_fuse && epilogue.fuses_into(result))) {
    produce(result, epilogue);
    return;
  }
  const bool rounds = result.dtype != sum_type(result.dtype);
  const Temporary sums = rounds && (can_fuse || result.dtype == DType::kInt8)
                             ? target.temporary(sum_type(result.dtype), result.shape)
                             : Temporary{result, nullptr};
  produce(sums, Epilogue{});
  epilogue.apply(target, sums, result);
}

}  // namespace paddle_opencl::compute
