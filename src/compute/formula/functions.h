#pragma once

#include "compute/core/fixed_vector.h"
#include "compute/formula/type.h"

namespace paddle_opencl::compute {

// The type of a function's parameter or result.
enum class TypeRule : uint8_t {
  kT,
  kMask,  // as wide as T
  kAny,   // a vector, the same throughout a call
  kAnyMask,
  kAnyUnsigned,
  kInt,
  kLong,
  kULong,
  kFloat,
  kComplex,
  kFaults,
  kTable,
  kLiteral,
};

Type type_for(TypeRule rule, const Type& any);

// What the lanes of kAny must be, or in a function without it those of T.
enum class Lanes : uint8_t { kAll, kFloats, kIntegers };

struct Prototype {
  TypeRule result;
  FixedVector<TypeRule, 5> parameters;
  Lanes lanes = Lanes::kAll;
};

// What a formula may call.
struct Function {
  std::string_view name;
  Prototype prototype;
  std::string_view partials;                  // a formula with its derivative by each parameter, if it has them
  std::string_view for_t;                     // a function of maths.cl that takes its place for T
  const std::string_view* library = nullptr;  // that a program needs for it, beyond the prelude and maths.cl
  int gpu_lanes = 16;                         // the most for which a small GPU has registers
};

// Null if there is none.
const Function* find_function(std::string_view name);

}  // namespace paddle_opencl::compute
