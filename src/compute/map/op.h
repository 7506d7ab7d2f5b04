#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "compute/core/dtype.h"
#include "compute/formula/formula.h"

namespace paddle_opencl::compute {

// One function for each kind of dtype.
struct Formulas {
  std::string_view real;
  std::string_view complex = {};
  std::string_view integer = {};  // if the real form does not do

  constexpr std::string_view for_type(DType dtype) const {
    if (is_complex(dtype) && !complex.empty()) return complex;
    return is_float(dtype) || integer.empty() ? real : integer;
  }
};

// In place of a gradient's real formula, it has the differentiator write `dy` times the value's derivative. Gradients
// are written out where that would cancel, overflow, or take the wrong side of a kink.
inline constexpr std::string_view kDerived = "derived";

// An elementwise op, under Paddle's name. Its kernels, its gradients and its fusion all follow from this.
struct ElementwiseOp {
  enum class Attribute : uint8_t { kNone, kInt, kFloat, kDouble, kScalar };
  // Complex dtypes come with a formula for them.
  enum class Inputs : uint8_t { kFloats, kNumbers, kNumbersAndBool, kIntegersAndBool };
  // The dtype of the result, given that of the first input.
  enum class Result : uint8_t { kSame, kBool, kReal, kToFloat };

  std::string_view name;
  // The formula takes the tensors and then the attributes, which have the names that a static graph gives them.
  Formulas value;
  // The gradients of the first and the second tensor. Their parameters are the arguments of Paddle's gradient kernel,
  // in its order for one tensor and as `dy, a, b` for two. `y` is the result, and `dy` its gradient.
  Formulas grad = {}, grad_b = {};
  std::array<Attribute, 2> attributes = {};
  Inputs inputs = Inputs::kFloats;
  Result result = Result::kSame;
  bool fuses = false;
  // Whether the plugin has a function of its own for that kernel, since Paddle's takes other arguments, or has none.
  bool own_kernel = false, own_grad_kernel = own_kernel;

  constexpr int attribute_count() const {
    return static_cast<int>(attributes.size() - std::ranges::count(attributes, Attribute::kNone));
  }
  constexpr int tensors_of(std::string_view text) const {
    return static_cast<int>(std::ranges::count(text.substr(0, text.find("=>")), ',')) + 1 - attribute_count();
  }
  constexpr int tensors() const { return tensors_of(value.real); }

  Formula formula(DType dtype = DType::kFloat32) const { return value.for_type(dtype); }
  Formula gradient(DType dtype = DType::kFloat32, int tensor = 0) const;
};

}  // namespace paddle_opencl::compute
