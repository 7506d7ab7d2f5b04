#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace paddle_opencl::compute {

enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kUInt32,
  kInt32,
  kUInt64,
  kInt64,
  kFloat8E4M3,
  kFloat8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

struct DTypeInfo {
  std::string_view name;
  int size;
  DType math;               // the type that its values are computed in; for a complex type, that of its parts
  std::string_view opencl;  // the scalar type in OpenCL C, where there is one
};

inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {"bool", 1, DType::kInt32, "uchar"},
    {"uint8", 1, DType::kInt32, "uchar"},
    {"int8", 1, DType::kInt32, "char"},
    {"uint16", 2, DType::kInt32, "ushort"},
    {"int16", 2, DType::kInt32, "short"},
    {"uint32", 4, DType::kUInt32, "uint"},
    {"int32", 4, DType::kInt32, "int"},
    {"uint64", 8, DType::kUInt64, "ulong"},
    {"int64", 8, DType::kInt64, "long"},
    {"float8_e4m3fn", 1, DType::kFloat32, ""},
    {"float8_e5m2", 1, DType::kFloat32, ""},
    {"float16", 2, DType::kFloat32, ""},
    {"bfloat16", 2, DType::kFloat32, ""},
    {"float32", 4, DType::kFloat32, "float"},
    {"float64", 8, DType::kFloat64, "double"},
    {"complex64", 8, DType::kFloat32, ""},
    {"complex128", 16, DType::kFloat64, ""},
});

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}
constexpr int size_of(DType dtype) { return info(dtype).size; }
constexpr DType math_type(DType dtype) { return info(dtype).math; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::kComplex64; }
constexpr bool is_float(DType dtype) { return dtype >= DType::kFloat8E4M3 && !is_complex(dtype); }

constexpr bool is_integral(DType dtype) { return dtype <= DType::kInt64; }  // bool too
// The dtype in which values are kept between launches, so that they are rounded only once.
constexpr DType working_type(DType dtype) { return is_complex(dtype) ? dtype : math_type(dtype); }
constexpr DType complex_type(DType dtype) {
  return math_type(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

// The unsigned integer type that holds a real dtype's bits.
constexpr DType bits_type(DType dtype) {
  switch (size_of(dtype)) {
    case 1:
      return DType::kUInt8;
    case 2:
      return DType::kUInt16;
    case 4:
      return DType::kUInt32;
    default:
      return DType::kUInt64;
  }
}

}  // namespace paddle_opencl::compute
