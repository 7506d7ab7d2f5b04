#include "compute/formula/functions.h"

#include <map>
#include <vector>

#include "compute/formula/library/check_index.cl.h"
#include "compute/formula/library/complex.cl.h"
#include "compute/formula/library/order.cl.h"
#include "compute/formula/library/pairs.cl.h"
#include "compute/formula/library/philox.cl.h"
#include "compute/formula/library/rounding.cl.h"
#include "compute/formula/library/soft_float64.cl.h"
#include "compute/formula/library/special.cl.h"

namespace paddle_opencl::compute {
namespace {

using enum TypeRule;
using Functions = std::vector<Function>;

Functions of_opencl() {
  const Prototype unary{kAny, {kAny}, Lanes::kFloats};
  const Prototype binary{kAny, {kAny, kAny}, Lanes::kFloats};
  const Prototype test{kAnyMask, {kAny}, Lanes::kFloats};
  return {
      {"fabs", unary, "x => sign(x)"},
      {"sign", unary, "x => 0"},
      {"ceil", unary, "x => 0"},
      {"floor", unary, "x => 0"},
      {"trunc", unary, "x => 0"},
      {"rint", unary, "x => 0"},
      {"round", unary, "x => 0"},
      {"sqrt", unary, "x => 0.5 / sqrt(x)"},
      {"cbrt", unary, "x => 1 / (3 * square(cbrt(x)))"},
      {"exp", unary, "x => exp(x)", "exponential"},
      {"exp2", unary, "x => exp2(x) * log(2)"},
      {"expm1", unary, "x => exp(x)"},
      {"log", unary, "x => 1 / x"},
      {"log1p", unary, "x => 1 / (1 + x)"},
      {"log2", unary, "x => 1 / (x * log(2))"},
      {"log10", unary, "x => 1 / (x * log(10))"},
      {"sinh", unary, "x => cosh(x)"},
      {"cosh", unary, "x => sinh(x)"},
      {"asin", unary, "x => 1 / sqrt((1 - x) * (1 + x))"},
      {"acos", unary, "x => -1 / sqrt((1 - x) * (1 + x))"},
      {"atan", unary, "x => 1 / (1 + x * x)"},
      {"asinh", unary, "x => 1 / hypot(x, 1)"},
      {"acosh", unary, "x => 1 / sqrt((x - 1) * (x + 1))"},
      {"atanh", unary, "x => 1 / ((1 - x) * (1 + x))"},
      {"erf", unary, "x => exp(-x * x) * (2 / sqrt(PI))", "error_function"},
      {"erfc", unary, "x => -exp(-x * x) * (2 / sqrt(PI))", "complementary_erf"},
      {"lgamma", unary, "x => special_digamma(x)"},
      {"tgamma", unary, "x => tgamma(x) * special_digamma(x)"},
      {"atan2", binary, "y, x => x / (x * x + y * y), -y / (x * x + y * y)"},
      {"hypot", binary, "x, y => x / hypot(x, y), y / hypot(x, y)"},
      {"copysign", binary, "x, y => sign(x) * copysign(1, y), 0"},
      {"nextafter", binary, "x, y => 1, 0"},
      {"fma", {kAny, {kAny, kAny, kAny}, Lanes::kFloats}, "x, y, z => y, x, 1"},
      {"isnan", test},
      {"isinf", test},
      {"isfinite", test},
      {"min", {kAny, {kAny, kAny}, Lanes::kIntegers}},
      {"max", {kAny, {kAny, kAny}, Lanes::kIntegers}},
      {"abs_diff", {kAnyUnsigned, {kAny, kAny}, Lanes::kIntegers}},
  };
}

// With those of the prelude. A tie shares the derivative.
Functions of_maths() {
  const Prototype binary{kT, {kT, kT}};
  const Prototype on_floats{kT, {kT}, Lanes::kFloats};
  return {
      {"where", {kT, {kMask, kT, kT}}},
      {"number", {kT, {kMask}}},
      {"mask", {kMask, {kAny}}},
      {"int_from_float", {kInt, {kFloat}}},
      {"square", {kT, {kT}}, "x => 2 * x"},
      {"larger", binary, "x, y => where(x == y, 0.5, number(x > y)), where(x == y, 0.5, number(y > x))"},
      {"smaller", binary, "x, y => where(x == y, 0.5, number(x < y)), where(x == y, 0.5, number(y < x))"},
      {"clip",
       {kT, {kT, kT, kT}},
       "x, low, high => number((x >= low) & (x <= high)), number(x < low), number((x >= low) & (x > high))"},
      {"nearest_level", {kT, {kT, kT, kT}, Lanes::kFloats}, "x, low, high => 0, 0, 0"},
      {"weighted", binary, "x, weight => weight, x"},
      {"epilogue", binary},  // composer.h
      {"chain_rule", binary, "inner, outer => outer, inner"},
      {"power", binary,
       "x, y => where(y == 0, 0, y * power(x, y - 1)), where((x == 0) & (y >= 0), 0, log(x) * power(x, y))"},
      {"divided", binary, "x, y => 1 / y, -(x / y) / y"},
      {"quotient", binary, "x, y => 0, 0"},
      {"floor_quotient", binary, "x, y => 0, 0"},
      {"modulo", binary, "x, y => 1, -floor_quotient(x, y)"},
      {"exact_fmod", {kT, {kT, kT}, Lanes::kFloats}, "x, y => 1, -quotient(x, y)"},
      {"square_root", on_floats, "x => 0.5 / square_root(x)"},
      {"saturating_tanh", on_floats, "x => 1 - square(saturating_tanh(x))"},
      {"exponent_of", on_floats, "x => 0"},
      {"scaled", {kT, {kT, kT}, Lanes::kFloats}, "x, e => scaled(1, e), 0"},
      {"normal_cdf", on_floats, "x => normal_density(x)"},
      {"normal_density", on_floats, "x => -x * normal_density(x)"},
      {"softplus", on_floats, "x => sigmoid(x)"},
      {"sigmoid", on_floats, "x => sigmoid(x) * sigmoid(-x)"},
      {"sine", on_floats, "x => cosine(x)"},
      {"cosine", on_floats, "x => -sine(x)"},
      {"tangent", on_floats, "x => 1 / square(cosine(x))"},
  };
}

Functions of_special() {
  const Prototype unary{kT, {kT}, Lanes::kFloats};
  const Prototype binary{kT, {kT, kT}, Lanes::kFloats};
  return {
      {"special_digamma", unary, "x => special_polygamma(x, 1)"},
      {"special_polygamma", binary, "x, n => special_polygamma(x, n + 1), 0"},
      {"special_erfinv", unary, "x => exp(square(special_erfinv(x))) * (sqrt(PI) / 2)"},
      {"special_i0e", unary, "x => special_i1e(x) - sign(x) * special_i0e(x)"},
      {"special_i1e", unary, "x => where(x == 0, 0.5, special_i0e(x) - special_i1e(x) * (sign(x) + 1 / x))"},
      {"special_unscaled", binary, "scaled, x => exp(fabs(x)), sign(x) * special_unscaled(scaled, x)"},
      {"special_gamma_density", binary,
       "a, x => special_gamma_density(a, x) * (log(x) - special_digamma(a)), special_gamma_density(a, x) * (a / x - "
       "1)"},
      {"special_gammaincc", binary},
      {"special_binade", unary, "x => 0"},
  };
}

// Not all complex functions have a derivative. These take the arguments and a small change of each, and give what each
// change does to the result.
constexpr auto kDifferentials = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"complex_of", "a, b, da, db => complex_of(da, 0), complex_of(0, db)"},
    {"complex_real", "a, da => complex_real(da)"},
    {"complex_shift", "complex z, complex dz => dz"},
    {"complex_scale", "complex z, s, complex dz, ds => dz * s, z * ds"},
    {"complex_abs", "complex z, complex dz => along = dz * conj(sign(z)); along.re"},
    {"complex_sign", "complex z, complex dz => across = dz * conj(sign(z)); times_i(sign(z)) * (across.im / abs(z))"},
    {"complex_conj", "complex z, complex dz => complex_conj(dz)"},
    {"complex_negate", "complex z, complex dz => -dz"},
    {"complex_square", "complex z, complex dz => dz * (z + z)"},
    {"complex_reciprocal", "complex z, complex dz => -dz / square(z)"},
    {"complex_exp", "complex z, complex dz => dz * exp(z)"},
    {"complex_log", "complex z, complex dz => dz / z"},
    {"complex_sin", "complex z, complex dz => dz * cos(z)"},
    {"complex_cos", "complex z, complex dz => -dz * sin(z)"},
    {"complex_add", "complex a, complex b, complex da, complex db => da, db"},
    {"complex_subtract", "complex a, complex b, complex da, complex db => da, -db"},
    {"complex_multiply", "complex a, complex b, complex da, complex db => da * b, a * db"},
    {"complex_divide", "complex a, complex b, complex da, complex db => da / b, -db * (a / b) / b"},
    {"complex_chain", "complex a, complex b, complex da, complex db => complex_chain(da, b), complex_chain(a, db)"},

    {"complex_power",
     "complex a, complex b, complex da, complex db => da * (b * power(a, b + -1)), db * (log(a) * power(a, b))"},
});

Functions of_complex() {
  const auto gives = [](TypeRule result, const FixedVector<TypeRule, 5>& parameters) {
    return Prototype{result, parameters, Lanes::kFloats};
  };
  Functions all{
      {"complex_of", gives(kComplex, {kT, kT})},
      {"complex_real", gives(kComplex, {kT})},
      {"complex_where", gives(kComplex, {kMask, kComplex, kComplex})},
      {"complex_shift", gives(kComplex, {kComplex, kLiteral})},
      {"complex_scale", gives(kComplex, {kComplex, kT})},
      {"complex_twiddle", gives(kComplex, {kLong, kLong})},
      {"complex_abs", gives(kT, {kComplex})},
      {"complex_nonzero", gives(kMask, {kComplex})},
      {"complex_equal", gives(kMask, {kComplex, kComplex})},
      {"complex_less", gives(kMask, {kComplex, kComplex})},
  };
  for (const char* name : {"complex_conj",       "complex_negate",
                           "complex_times_i",    "complex_square",
                           "complex_reciprocal", "complex_sign",
                           "complex_exp",        "complex_expm1",
                           "complex_log",        "complex_log1p",
                           "complex_sigmoid",    "complex_sqrt",
                           "complex_root_above", "complex_sqrt_one_minus_square",
                           "complex_sin",        "complex_cos",
                           "complex_tan",        "complex_sinh",
                           "complex_cosh",       "complex_tanh",
                           "complex_asin",       "complex_acos",
                           "complex_atan",       "complex_asinh",
                           "complex_acosh",      "complex_atanh"}) {
    all.push_back({name, gives(kComplex, {kComplex})});
  }
  for (const char* name :
       {"complex_add", "complex_subtract", "complex_multiply", "complex_divide", "complex_power", "complex_chain"}) {
    all.push_back({name, gives(kComplex, {kComplex, kComplex})});
  }
  for (const auto& [name, terms] : kDifferentials) std::ranges::find(all, name, &Function::name)->partials = terms;
  return all;
}

Functions of_philox() {
  const Prototype draw{kT, {kULong, kULong, kULong}, Lanes::kFloats};
  return {
      {"random_uniform", draw},
      {"random_exponential", draw},
      {"random_normal", draw},
      {"random_log_gamma", {kT, {kULong, kULong, kULong, kT}, Lanes::kFloats}},
      {"random_poisson", {kT, {kULong, kULong, kULong, kT}, Lanes::kFloats}},
      {"random_binomial", {kT, {kULong, kULong, kULong, kT, kT}, Lanes::kFloats}},
      {"random_below", {kT, {kULong, kULong, kULong, kT}, Lanes::kIntegers}},
  };
}

Functions of_soft_float64() {
  return {
      {"soft_from_unsigned", {kULong, {kULong}}},
      {"soft_from_signed", {kULong, {kULong}}},
      {"soft_from_float", {kULong, {kFloat}}},
      {"soft_to_float", {kFloat, {kULong, kLiteral}}},
      {"soft_to_integer", {kULong, {kULong, kULong, kULong}}},
      {"soft_add", {kULong, {kULong, kULong}}},
  };
}

}  // namespace

Type type_for(TypeRule rule, const Type& any) {
  switch (rule) {
    case kT:
      return {};
    case kMask:
      return Type{}.mask();
    case kAny:
      return any;
    case kAnyMask:
      return any.mask();
    case kAnyUnsigned:
      return any.without_sign();
    case kInt:
      return Type::vector(DType::kInt32);
    case kLong:
      return Type::vector(DType::kInt64);
    case kULong:
      return Type::vector(DType::kUInt64);
    case kFloat:
      return Type::vector(DType::kFloat32);
    case kComplex:
      return {.kind = Type::Kind::kComplex};
    case kFaults:
      return {.kind = Type::Kind::kFaults};
    case kTable:
      return {.kind = Type::Kind::kTable};
    case kLiteral:
      break;
  }
  return Type::literal(DType::kInt32);
}

const Function* find_function(std::string_view name) {
  static const auto* const by_name = [] {
    auto* table = new std::map<std::string_view, Function>;
    const auto add = [&](const Functions& functions, const std::string_view* library) {
      for (const Function& each : functions) table->emplace(each.name, each).first->second.library = library;
    };
    add(of_opencl(), nullptr);
    add(of_maths(), nullptr);
    add(of_special(), &source::special);
    add(of_complex(), &source::complex);
    add(of_philox(), &source::philox);
    add(of_soft_float64(), &source::soft_float64);
    add({{"nearest_float16", {kFloat, {kFloat}}}, {"nearest_bfloat16", {kFloat, {kFloat}}}}, &source::rounding);
    add({{"pairs_times_i", {kT, {kT}, Lanes::kFloats}}}, &source::pairs);
    add({{"order_key", {kT, {kT, kT, kT}, Lanes::kIntegers}}}, &source::order);
    add({{"check_index", {kLong, {kFaults, kLong, kLong, kLong}}}}, &source::check_index);
    add({{"element", {kT, {kTable, kLong}}}}, nullptr);  // which the emitter writes out
    for (const Function& each : of_special()) table->at(each.name).gpu_lanes = 4;
    for (const char* longest : {"power", "random_log_gamma", "random_poisson", "random_binomial"})
      table->at(longest).gpu_lanes = 2;
    return table;
  }();
  const auto found = by_name->find(name);
  return found != by_name->end() ? &found->second : nullptr;
}

}  // namespace paddle_opencl::compute
