#include "compute/autotune/race.h"

#include <chrono>
#include <vector>

#include "compute/copy/copy.h"
#include "compute/reduce/reduce.h"
#include "compute/reduce/statistics.formula.h"

namespace paddle_opencl::compute {
namespace {

// An option that is estimated to be this much slower is not worth its build.
constexpr double kHopeless = 3;
// Smaller gains are mostly noise.
constexpr double kWorthwhile = 1.03;
// Waiting for a device takes tens of microseconds, so short runs are repeated for this long.
constexpr double kShortestRound = 2e-3;
constexpr int kMostRepeats = 64;
constexpr int kRounds = 5;

// Sums in another order differ by rounding, which is judged against the largest finite result.
bool agree(const Target& target, const View& found, const View& expected) {
  const AxisSet all = axes_from(0, found.rank());
  const Temporary right = target.temporary(DType::kInt64, reduced_shape(found.shape, all));
  if (!is_float(found.dtype)) {
    reduce(target, "x, y => differs = MAX(where(x == y, 0, 1)); 1 - differs", {found, expected}, all,
           {.per_row = {right}});
    return target.read(right) != 0;
  }
  reduce(target,
         formulas::results_agree{
             .found = found, .expected = expected, .tolerance = size_of(found.dtype) < 4 ? 2e-2 : 1e-4},
         all, {.agree = right});
  return target.read(right) != 0;
}

double seconds_for(const Target& target, const Choice& choice, int option, int repeats) {
  target.stream().synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) choice.run(option);
  target.stream().synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
}

// The two alternate, so that a clock or a load that changes meets both.
double speedup(const Target& target, const Choice& choice, int challenger, int holder) {
  const int repeats =
      static_cast<int>(std::clamp<double>(kShortestRound / seconds_for(target, choice, holder, 1), 1, kMostRepeats));
  std::vector<double> ratios;
  while (std::ssize(ratios) < kRounds) {
    ratios.push_back(seconds_for(target, choice, holder, repeats) / seconds_for(target, choice, challenger, repeats));
    if (std::ranges::max(ratios) < 1 / 1.5) break;
  }
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

using Copies = std::vector<Temporary>;

Copies copies_of(const Target& target, std::span<const View> results) {
  Copies copies;
  for (const View& result : results) copies.push_back(cloned(target, result));
  return copies;
}

}  // namespace

int race(const Target& target, const Choice& choice, std::span<const View> results, int usual) {
  const Copies before = copies_of(target, results);  // an option may add to them
  const auto restore = [&] {
    for (size_t i = 0; i < results.size(); ++i) copy(target, before[i], results[i]);
  };
  choice.run(usual);
  const Copies expected = copies_of(target, results);
  const auto same = [&](const View& found, const View& wanted) {
    return found.empty() || agree(target, found, wanted);
  };
  int best = usual;
  for (int i = 0; i < std::ssize(choice.options); ++i) {
    if (i == usual || choice.options[i].cost > kHopeless * choice.options[usual].cost) continue;
    if (choice.fit && !choice.fit(i).launchable) continue;
    restore();
    choice.run(i);
    if (std::ranges::equal(results, expected, same) && speedup(target, choice, i, best) > kWorthwhile) best = i;
  }
  restore();
  return best;
}

}  // namespace paddle_opencl::compute
