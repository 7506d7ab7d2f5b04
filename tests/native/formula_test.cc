#include <gmock/gmock.h>

#include <cmath>

#include "compute/all.formula.h"
#include "compute/epilogue/epilogue.h"
#include "compute/formula/composer.h"
#include "compute/formula/derivative.h"
#include "compute/gemm/packed.h"
#include "compute/map/elementwise.h"
#include "compute/map/map.h"
#include "compute/reduce/reduce.h"
#include "compute/reduce/sum_to.h"
#include "plain_target.h"

namespace paddle_opencl::compute {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Launched : public testing::Test {
 protected:
  Temporary floats(const std::vector<float>& values) const {
    return target.upload(DType::kFloat32, {std::ssize(values)}, values);
  }

  std::vector<float> mapped(Formula formula, const Operands& inputs) const {
    return target.download<float>(compute::mapped(target, formula, inputs, DType::kFloat32));
  }

  PlainTarget target;
};

TEST(Formula, AMistakeIsReportedWithItsPlace) {
  // Each has a ` before the place.
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"`half x => x", "no type"},
      {"x `+ 1", "'=>' is expected"},
      {"x, `x => x", "x is defined twice"},
      {"x => x + `y", "y is not defined"},
      {"x => x *`", "a value is expected"},
      {"x => (x + 1`", "')' is expected"},
      {"x => (x > 0) `&& (x < 1)", "'&&' is not expected"},
      {"x => `expp(x)", "no function expp"},
      {"x => `clip(x, 0)", "takes 3 arguments, not 2"},

      {"x => x * `1.2.3", "a number is written like"},
      {"x => x * `2x", "a number is written like"},
      {"x => x\t* `\xc2\xb5", "a value is expected"},

      {"x, long i => exp(x) `* i", "T meets long"},
      {"x => exp(x) `& 1", "needs integers"},
      {"complex z => z `- 1", "only in * and +"},
      {"complex z => z `% z", "have no %"},
      {"x => `x.re", "complex is needed, not T"},
      {"x => long i = `exp(x); i", "long is needed, not T"},
      {"x => top = `SUM_EXP(x, 1); top", "this gives 2 values"},
      {"x => a, b, c = `MOMENTS(x); a", "takes 3 arguments, not 1"},
      {"x => 1 + `SUM(x)", "must be all of a step's value"},
      {"x => a = SUM(x), b = MAX(x - `a); b", "a is known only after its pass"},
      {"x => a = SUM(x), b = `a; b", "either all values of a step combine"},

  };
  for (auto [text, problem] : mistakes) {
    const size_t place = text.find('`');
    text.erase(place, 1);
    const std::string shown =
        fmt::format("column {} of the formula\n  {}\n  {}^", place + 1, text, std::string(place, ' '));
    EXPECT_THAT([&] { return Formula(text); }, ThrowsMessage<Error>(AllOf(HasSubstr(problem), HasSubstr(shown))));
  }
}

TEST(Formula, IsParsedOnceWhereverItsTextLies) {
  const Formula first = std::string_view(std::string("a, b => ") + "a - b");
  EXPECT_EQ(first, Formula("a, b => a - b"));
  EXPECT_EQ(first.tree().text, "a, b => a - b");
}

TEST(Formula, EveryOpHasOneThatSuitsItsTypes) {
  const auto refusal = [](Formula formula, DType math) { return formula.tree().refusals[index_of_math(math)]; };
  for (const ElementwiseOp& op : kElementwiseOps) {
    SCOPED_TRACE(op.name);
    for (const Formulas* forms : {&op.value, &op.grad, &op.grad_b}) {
      if (forms->real.empty()) continue;
      const Formula real = forms == &op.value ? op.formula() : op.gradient(DType::kFloat32, forms == &op.grad ? 0 : 1);
      EXPECT_EQ(refusal(real, op.inputs == ElementwiseOp::Inputs::kIntegersAndBool ? DType::kInt32 : DType::kFloat32),
                "");
      EXPECT_EQ(forms->complex.empty() ? "" : refusal(forms->complex, DType::kFloat64), "");
      EXPECT_EQ(forms->integer.empty() ? "" : refusal(forms->integer, DType::kInt64), "");
    }
  }
}

TEST(Formula, EveryOneOfTheFilesParses) {
  EXPECT_GT(formulas::kAll.size(), 100);
  for (Formula (*const definition)() : formulas::kAll) EXPECT_NO_THROW(definition());
}

constexpr std::string_view kFile = R"(
// A helper.
twice(x) {
  out y = x + x;  // after a step
}

centred(x, by) {
  let moved = twice(x) + by;
  total = SUM(moved);
  out y = moved - total * 0.5;
  row_out total = total;
}

endless(x) {
  out y = endless(x);
}

short_of_arguments(x) {
  out y = centred(x);
}
)";

TEST_F(Launched, AFormulaOfAFileCallsEarlierOnes) {
  const Temporary x = floats({1, 2}), total = floats({0});
  reduce(target, Formula(kFile, "centred"), {x, 1.0}, only_axis(0), {.per_element = {x}, .per_row = {total}});
  EXPECT_THAT(target.download<float>(x), ElementsAre(-1, 1));
  EXPECT_THAT(target.download<float>(total), ElementsAre(8));
  EXPECT_THAT(
      [] { return Formula(kFile, "endless"); },
      ThrowsMessage<Error>(HasSubstr("before its use, at column 11 of the formula\n    out y = endless(x);\n")));
  EXPECT_THAT([] { return Formula(kFile, "short_of_arguments"); },
              ThrowsMessage<Error>(HasSubstr("needs 2 arguments and one result")));
}

TEST_F(Launched, OperandsAndResultsGoByName) {
  const Temporary weight = floats({1, 2}), velocity = floats({4, 8});
  map(target,
      formulas::momentum{.weight = weight,
                         .grad = 1.0,
                         .velocity = velocity,
                         .lr = 0.5,
                         .mu = 0.25,
                         .weight_decay = 0.0,
                         .grad_scale = 1.0,
                         .nesterov = false},
      {.weight = weight, .velocity = velocity});
  EXPECT_THAT(target.download<float>(velocity), ElementsAre(2, 3));
  EXPECT_THAT(target.download<float>(weight), ElementsAre(0, 0.5));
}

TEST_F(Launched, WhatIsWrongForOneTypeIsRefusedForThatType) {
  const Temporary x = floats({4});
  const Temporary i = target.upload<int32_t>(DType::kInt32, {1}, {4});
  const Formula root = "x => sqrt(x)";
  EXPECT_THAT(mapped(root, {x}), ElementsAre(2));
  EXPECT_THAT([&] { mapped(root, {i}); }, ThrowsMessage<Error>(HasSubstr("in int32: this needs floats, at column 6")));
  EXPECT_THAT([&] { mapped("x, long i => where(i > 0, x, 0)", {x, 1}); },
              ThrowsMessage<Error>(HasSubstr("as wide as T")));
  EXPECT_THAT([&] { mapped("", {x}); }, ThrowsMessage<Error>(HasSubstr("empty")));
  EXPECT_THAT([&] { mapped("x => x > 0", {x}); }, ThrowsMessage<Error>(HasSubstr("cannot be stored as float32")));
  EXPECT_THAT([&] { mapped("x => s = SUM(x); s", {x}); }, ThrowsMessage<Error>(HasSubstr("needs the reduce engine")));
}

TEST_F(Launched, FollowThePrecedenceOfCAndMayShadowItsNames) {
  EXPECT_THAT(mapped("exp, int step => kernel = exp - 2 - -exp * 3 / 2; k = step << 1 + 1 | 1 ^ 3 & 2;"
                     "kernel > 0 ? kernel + CONVERT(T, k) : kernel < -9 ? 7 : exp(exp)",
                     {floats({4, 0, -4}), 5}),
              ElementsAre(31, 1, 7));
}

TEST_F(Launched, AnOutputMayOverlapAnInputOrLieInItsGaps) {
  for (const int64_t shift : {1, 2, 3}) {
    const Temporary all = floats({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
    const auto columns = [&](int64_t first) { return all.sliced(0, first, 8).reshaped({2, 4}).sliced(1, 0, 2); };
    map(target, "x => -x", {columns(0)}, {columns(shift)});
    const std::vector<float> found = target.download<float>(all);
    EXPECT_THAT((std::array{found[shift], found[shift + 1], found[shift + 4], found[shift + 5]}),
                ElementsAre(0, -1, -4, -5));
  }
}

// A float32 has too few digits for this sum.
constexpr std::string_view kLowBits = "x, long n => long sum = CONVERT(long, x) + n + 16777216; CONVERT(T, sum & 3)";

TEST_F(Launched, ComposingKeepsDeclaredTypes) {
  Composer composer;
  const Expr x = composer.input();
  const Expr n = composer.input(Type::vector(DType::kInt64));
  const Expr once = composer.apply(kLowBits, {x, n});
  const Formula twice = composer.finish({composer.apply(kLowBits, {once, n})});
  EXPECT_THAT(mapped(twice, {floats({0, 1, 2}), int64_t{1} << 40 | 1}), ElementsAre(2, 3, 0));
}

TEST_F(Launched, AnEpilogueKeepsDeclaredTypesAndGetsItsLibraries) {
  const HostTensor packed = in_panels(target.capabilities(), {.shape = {1, 1, 1}, .values = {1}});
  const Temporary panels = target.upload(DType::kFloat32, packed.shape, packed.values);
  const Temporary out = target.temporary(DType::kFloat32, {3, 1});
  multiply_packed(target, floats({0, 1, 2}).reshaped({3, 1}), panels, out, {.formula = kLowBits, .operands = {1.0}});
  EXPECT_THAT(target.download<float>(out), ElementsAre(1, 2, 3));
  multiply_packed(target, floats({0, 3, -3}).reshaped({3, 1}), panels, out,
                  {.formula = "x => rint(complex_abs(complex_of(x, 4)))"});
  EXPECT_THAT(target.download<float>(out), ElementsAre(4, 5, 5));
}

TEST_F(Launched, ATermWithStepsIsSummedElementByElement) {
  const Temporary total = target.temporary(DType::kFloat32, {1});
  sum_to(target, "x => y = x + 1; y * y", {floats({1, 2, 3})}, total);
  EXPECT_THAT(target.download<float>(total), ElementsAre(29));
}

TEST_F(Launched, DerivativesHaveDerivatives) {
  const Temporary x = floats({-1, 2});
  Formula power = "x, a => square = x * x; where(x < 0, a * x, square * square * x / a)";
  EXPECT_THAT(mapped(derivative(power, 1), {x, 2.0}), ElementsAre(-1, -8));
  for (const auto& expected : {std::vector<float>{2, 40}, {0, 80}, {0, 120}}) {
    power = derivative(power, 0);
    EXPECT_EQ(mapped(power, {x, 2.0}), expected);
  }
  EXPECT_THAT(mapped(derivative("x => where(x > 0, log(x), 1)", 0), {floats({0, 4})}), ElementsAre(0, 0.25));
  EXPECT_THAT(mapped(derivative("x => larger(log(x), -100) + sqrt(where(x > 0, x, 0))", 0), {floats({0, 4})}),
              ElementsAre(0, 0.5));
  EXPECT_THAT(mapped(derivative(derivative("x => sine(x * x)", 0), 0), {floats({0})}), ElementsAre(2));
  EXPECT_THAT(mapped(pullback("x => sine(x)", 1), {floats({0}), 3.0}), ElementsAre(3));
  EXPECT_THAT([] { derivative("a, x => special_gammaincc(a, x)", 0); },
              ThrowsMessage<Error>(HasSubstr("has no derivative, at column 9")));
  EXPECT_THAT([] { derivative("x => s = SUM(x); s", 0); }, ThrowsMessage<Error>(HasSubstr("not elementwise")));
}

// Many results share a program, as each build takes a while.
class Derivatives : public Launched, public testing::WithParamInterface<const char*> {};

TEST_P(Derivatives, AreTheSlopesOfTheValues) {
  const Formula formula = GetParam();
  const int results = static_cast<int>(formula.tree().results.size());
  const auto evaluate = [&](Formula which, float x, float y) {
    const Temporary out = target.temporary(DType::kFloat32, {results, 1});
    Operands outputs;
    for (int i = 0; i < results; ++i) outputs.push_back(out.at(0, i));
    map(target, which, {floats({x}), floats({y})}, outputs);
    return target.download<float>(out);
  };
  constexpr float kStep = 1.0F / 256;
  for (const int parameter : {0, 1}) {
    const Formula slopes = derivative(formula, parameter);
    const auto [dx, dy] = parameter == 0 ? std::pair(kStep, 0.0F) : std::pair(0.0F, kStep);
    for (const auto& [x, y] : {std::pair(0.3F, 0.7F), {0.6F, 0.25F}}) {
      const std::vector<float> above = evaluate(formula, x + dx, y + dy);
      const std::vector<float> below = evaluate(formula, x - dx, y - dy);
      const std::vector<float> found = evaluate(slopes, x, y);
      for (int i = 0; i < results; ++i) {
        const float expected = (above[i] - below[i]) / (2 * kStep);
        EXPECT_NEAR(found[i], expected, 2e-3 * (1 + std::abs(expected)))
            << "result " << i << " by parameter " << parameter;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    EveryRule, Derivatives,
    testing::Values(
        "x, y => fabs(x - y), sign(x) + ceil(x) + floor(x) + trunc(x) + rint(x) + round(x), sqrt(x), cbrt(x), exp(x * "
        "y), exp2(x),"
        "expm1(x), log(x), log1p(x), log2(x), log10(x), sinh(x), cosh(x), asin(x), acos(x), atan(x), -x / y",
        "x, y => asinh(x), acosh(x + 1), atanh(x), erf(x), erfc(x), lgamma(x), tgamma(x), atan2(x, y), hypot(x, y),"
        "copysign(x, x - y), nextafter(x, y), fma(x, y, x), square(x), larger(x, y), smaller(x, y), clip(x, y - "
        "0.2, 2 * y)",
        "x, y => weighted(x, y), power(x, y), divided(x, y), quotient(x, y) + floor_quotient(x, y), modulo(-x, y),"
        "exact_fmod(-x, y), square_root(x), saturating_tanh(x), softplus(x), sigmoid(x), sine(x), cosine(x), "
        "tangent(x),"
        "x > y ? x : y * number(x > 0)",
        "x, y => special_digamma(x), special_polygamma(x, 1), special_erfinv(x), special_i0e(x - y), special_i1e(x - "
        "y),"
        "special_unscaled(x, x - y), special_gamma_density(x, y)"));

}  // namespace

}  // namespace paddle_opencl::compute
