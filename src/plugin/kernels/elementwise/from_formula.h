#pragma once

#include "compute/core/batching.h"
#include "compute/map/formulas.h"
#include "compute/map/map.h"
#include "compute/reduce/sum_to.h"
#include "plugin/core/registry.h"

namespace paddle_opencl::plugin {

// Kernels that are an entry of the table of formulas.

// The dtype of a result, given that of the first input.
enum class Result : uint8_t { kSame, kBool, kReal, kFloat };

inline DataType result_type(Result result, DataType input) {
  const DType dtype = dtype_of(input);
  if (result == Result::kBool) return DataType::BOOL;
  if (result == Result::kReal && is_complex(dtype)) return wide_type(input);
  return result == Result::kFloat && dtype <= DType::kInt64 ? DataType::FLOAT32 : input;
}

inline Operand operand(const Context& ctx, In tensor, DataType /*beside*/) { return ctx.view(tensor); }
inline Operand operand(const Context& /*ctx*/, const Scalar& attribute, DataType beside) {
  return number(attribute, beside);
}

// The kernel whose arguments are the formula's parameters.
template <Name Formula, Result Kind, class... Rest>
void apply(const Context& ctx, In x, Rest... rest, Out out) {
  constexpr compute::OpFormulas kFormulas = compute::formulas_of(Formula.view());
  const compute::Operands inputs{ctx.view(x), operand(ctx, rest, x.dtype())...};
  const DataType dtype = result_type(Kind, x.dtype());
  const DType working = dtype_of(Kind == Result::kFloat ? dtype : x.dtype());
  if (dtype != x.dtype()) ctx.separate(out, x);
  Dims shape;
  for (const Operand& input : inputs) shape = compute::broadcast_shapes(shape, input.view.shape);
  const auto run = [&](const compute::Target& target) {
    compute::map(target, kFormulas.for_type(working), inputs, {ctx.output(out, dtype, shape)}, math_type(working));
  };
  // Clipping multiplies each gradient by one number.
  Formula.view() == "multiply" && inputs.back().view.size() == 1 ? run(compute::Batching(ctx)) : run(ctx);
}

// `dtypes`, and the complex ones if the formula has a form for them.
template <Name Formula>
constexpr DTypes with_complex(DTypes dtypes) {
  return compute::formulas_of(Formula.view()).complex.empty() ? dtypes : dtypes | kComplex;
}

// `Rest` are the arguments between the first tensor and the result.
template <Name Op, class... Rest>
void add_formula(Registry& registry, DTypes dtypes = kFloats) {
  registry.add_for_views<Op, apply<Op, Result::kSame, Rest...>>(with_complex<Op>(dtypes));
}

// Sums a formula over the axes along which `to` was broadcast.
template <Name Formula>
void sum_formula_to(const Context& ctx, const compute::Operands& inputs, const View& to) {
  constexpr compute::OpFormulas kFormulas = compute::formulas_of(Formula.view());
  compute::sum_to(ctx, kFormulas.for_type(to.dtype), inputs, to);
}

}  // namespace paddle_opencl::plugin
