#pragma once

#include <array>
#include <optional>
#include <string>

#include "compute/core/dtype.h"

namespace paddle_opencl::compute {

// What T can be.
inline constexpr std::array kMathTypes{DType::kFloat32, DType::kFloat64, DType::kInt32,
                                       DType::kUInt32,  DType::kInt64,   DType::kUInt64};

template <class Value>
using ForEachMath = std::array<Value, kMathTypes.size()>;

// The position of `math` in kMathTypes.
size_t index_of_math(DType math);

// The type of a value in a formula. One tree serves every T, so a type tells its lanes for each of them.
struct Type {
  enum class Kind : uint8_t { kVector, kLiteral, kComplex, kFaults, kTable };

  Kind kind = Kind::kVector;
  ForEachMath<DType> lanes = kMathTypes;  // by default it is T

  static Type vector(DType dtype);
  // A scalar that takes the type of the vector that it meets.
  static Type literal(DType dtype);
  // As formulas write it: T, S, int, uint, long, ulong, float, complex or table.
  static std::optional<Type> named(std::string_view name);

  DType lanes_for(DType math) const { return lanes[index_of_math(math)]; }
  bool is_literal() const { return kind == Kind::kLiteral; }
  // Signed integers of the same width, which is what a comparison gives.
  Type mask() const;
  Type without_sign() const;
  // For messages.
  std::string name() const;

  friend bool operator==(const Type&, const Type&) = default;
};

}  // namespace paddle_opencl::compute
