#include "compute/formula/type.h"

#include <algorithm>

namespace paddle_opencl::compute {
namespace {

Type integers_as_wide(const Type& type, DType narrow, DType wide) {
  Type result;
  std::ranges::transform(type.lanes, result.lanes.begin(),
                         [&](DType each) { return size_of(each) == 8 ? wide : narrow; });
  return result;
}

}  // namespace

size_t index_of_math(DType math) { return std::ranges::find(kMathTypes, math_type(math)) - kMathTypes.begin(); }

Type Type::vector(DType dtype) {
  Type result;
  result.lanes.fill(dtype);
  return result;
}

Type Type::literal(DType dtype) { return {.kind = Kind::kLiteral, .lanes = vector(dtype).lanes}; }

std::optional<Type> Type::named(std::string_view name) {
  if (name == "T" || name == "S") return Type{};
  if (name == "complex") return Type{.kind = Kind::kComplex};
  if (name == "table") return Type{.kind = Kind::kTable};
  for (const DType dtype : kMathTypes) {
    if (dtype != DType::kFloat64 && name == info(dtype).opencl) return vector(dtype);
  }
  return std::nullopt;
}

Type Type::mask() const { return integers_as_wide(*this, DType::kInt32, DType::kInt64); }

Type Type::without_sign() const { return integers_as_wide(*this, DType::kUInt32, DType::kUInt64); }

std::string Type::name() const {
  if (kind == Kind::kLiteral) return "a number";
  if (kind == Kind::kTable) return "a table";
  if (kind != Kind::kVector) return kind == Kind::kComplex ? "complex" : "faults";
  if (*this == vector(lanes[0])) return std::string(info(lanes[0]).opencl);
  if (*this == Type{}) return "T";
  return *this == Type{}.mask() ? "a mask of T" : "unsigned T";
}

}  // namespace paddle_opencl::compute
