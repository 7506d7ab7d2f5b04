#include "compute/random/random.h"

#include <cmath>
#include <numbers>

#include "compute/copy/copy.h"
#include "compute/map/map.h"
#include "compute/random/distributions.formula.h"
#include "compute/ranking/argsort.h"
#include "compute/reduce/reduce.h"
#include "compute/scan/scan.h"
#include "compute/sort/search.h"

namespace paddle_opencl::compute {
namespace {

Operand numbering(const View& view) { return Operand::position(view.shape, dense_strides(view.shape)); }

// The largest 16-bit float that is not above x.
double rounded_down(double x, DType dtype) {
  const auto [digits, least_exponent] = dtype == DType::kFloat16 ? std::pair(10, -14) : std::pair(7, -126);
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(x), least_exponent) - digits);
  return std::floor(x / spacing) * spacing;
}

}  // namespace

void store_state(const Target& target, RandomState state, const View& out) {
  map(target, "seed, offset => seed, offset", {state.seed_operand(), state.offset}, {out.at(0, 0), out.at(0, 1)});
}

void uniform(const Target& target, RandomState state, double low, double high, const View& out) {
  const bool narrow = size_of(out.dtype) == 2 && low < high;
  const double least = narrow ? -rounded_down(-low, out.dtype) : -HUGE_VAL;
  const double most = narrow ? rounded_down(std::nextafter(high, low), out.dtype) : HUGE_VAL;
  map(target,
      formulas::uniform{.seed = state.seed_operand(),
                        .offset = state.offset,
                        .i = numbering(out),
                        .low = low,
                        .high = high,
                        .least = least,
                        .most = most},
      {.value = out}, math_type(out.dtype));
}

void normal(const Target& target, RandomState state, double mean, double deviation, const View& out) {
  map(target,
      formulas::normal{.seed = state.seed_operand(),
                       .offset = state.offset,
                       .i = numbering(out.parts()),
                       .mean = mean,
                       .deviation = is_complex(out.dtype) ? deviation / std::numbers::sqrt2 : deviation},
      {.value = out.parts()}, math_type(out.dtype));
}

void truncated_normal(const Target& target, RandomState state, double mean, double deviation, double low, double high,
                      const View& out) {
  const double unit = deviation * std::numbers::sqrt2;
  map(target,
      formulas::truncated_normal{.seed = state.seed_operand(),
                                 .offset = state.offset,
                                 .i = numbering(out),
                                 .erf_low = std::erf((low - mean) / unit),
                                 .erf_high = std::erf((high - mean) / unit),
                                 .mean = mean,
                                 .unit = unit,
                                 .low = low,
                                 .high = high},
      {.value = out}, math_type(out.dtype));
}

void exponential(const Target& target, RandomState state, double rate, const View& out) {
  map(target, "ulong seed, ulong offset, ulong i, rate => random_exponential(seed, offset, i) / rate",
      {state.seed_operand(), state.offset, numbering(out), rate}, {out}, math_type(out.dtype));
}

void poisson(const Target& target, RandomState state, const View& means, const View& out) {
  map(target, "mean, ulong seed, ulong offset, ulong i => random_poisson(seed, offset, i, mean)",
      {means, state.seed_operand(), state.offset, numbering(out)}, {out});
}

void binomial(const Target& target, RandomState state, const View& trials, const View& probabilities, const View& out) {
  map(target, "p, n, ulong seed, ulong offset, ulong i => random_binomial(seed, offset, i, floor(n), p)",
      {probabilities, trials, state.seed_operand(), state.offset, numbering(out)}, {out});
}

void log_gamma(const Target& target, RandomState state, const View& shapes, const View& out) {
  map(target, "shape, ulong seed, ulong offset, ulong i => random_log_gamma(seed, offset, i, shape)",
      {shapes, state.seed_operand(), state.offset, numbering(out)}, {out});
}

void bernoulli(const Target& target, RandomState state, const View& probabilities, const View& out) {
  map(target, "p, ulong seed, ulong offset, ulong i => number(random_uniform(seed, offset, i) < p)",
      {probabilities, state.seed_operand(), state.offset, numbering(out)}, {out});
}

void multinomial(const Target& target, RandomState state, const View& weights, bool replacement, const View& out) {
  if (out.empty()) return;
  const Temporary choices = target.temporary(DType::kInt64, {weights.shape[0], 1});
  reduce(target, formulas::usable_weights{.weight = weights}, only_axis(1), {.count = choices});
  const Temporary fewest = reduced(target, "x => bottom = MIN(x); bottom", {choices}, only_axis(0), DType::kInt64);
  const int64_t usable = target.read(fewest);
  require(usable >= 0, "a weight is negative, infinite or NaN");
  require(usable >= (replacement ? 1 : out.shape[1]), "cannot draw {} from a row with {} weights above zero",
          out.shape[1], usable);

  const Temporary keys = target.temporary(math_type(weights.dtype), weights.shape);
  if (!replacement || out.shape[1] == 1) {  // a race of exponential clocks, which run as fast as their weights
    map(target, "w, ulong seed, ulong offset, ulong i => log(w) - log(random_exponential(seed, offset, i))",
        {weights, state.seed_operand(), state.offset, numbering(weights)}, {keys});
    copy(target, first_in_order(target, keys, 1, true, out.shape[1]), out);
    return;
  }
  running_sum(target, {}, weights.around(1), keys.around(1));
  // Rounding must not leave room for a weight of zero.
  scan(target, {}, "sum, w => top = MAX(where(w > 0, sum, 0)); top", {keys, weights}, 1, {keys});
  const Temporary points = mapped(target,
                                  formulas::point_below{.total = keys.sliced(1, keys.shape[1] - 1, 1),
                                                        .seed = state.seed_operand(),
                                                        .offset = state.offset,
                                                        .i = numbering(out)},
                                  keys.dtype);
  search_sorted(target, keys, points, true, out);
}

void uniform_integers(const Target& target, RandomState state, int64_t low, int64_t high, const View& out) {
  map(target, "ulong seed, ulong offset, ulong i, low, high => low + random_below(seed, offset, i, high - low)",
      {state.seed_operand(), state.offset, numbering(out), low, high}, {out}, DType::kInt64);
}

void dropout(const Target& target, RandomState state, double probability, double scale, const View& x, const View& out,
             const Output& kept) {
  map(target,
      formulas::dropout{.x = x,
                        .seed = state.seed_operand(),
                        .offset = state.offset,
                        .i = numbering(x),
                        .p = probability,
                        .scale = scale},
      {.y = out, .kept = kept});
}

}  // namespace paddle_opencl::compute
