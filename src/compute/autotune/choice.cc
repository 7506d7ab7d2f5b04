#include "compute/autotune/choice.h"

#include "compute/autotune/race.h"
#include "device/device.h"

namespace paddle_opencl::compute {
namespace {

thread_local Preference* preference = nullptr;

std::optional<int> nearest_to(const Choice& choice, const Winner& winner) {
  std::optional<int> nearest;
  const auto distance = [&](int i) { return std::abs(choice.options[i].splits - winner.splits); };
  for (int i = 0; i < std::ssize(choice.options); ++i) {
    if (choice.options[i].candidate == winner.candidate && (!nearest || distance(i) < distance(*nearest))) nearest = i;
  }
  return nearest && (!choice.fit || choice.fit(*nearest).launchable) ? nearest : std::nullopt;
}

// Only the driver knows whether a kernel fits its registers. If none does, the one that spills least is taken.
int cheapest_that_fits(const Choice& choice) {
  FixedVector<std::string_view, 32> tried;
  std::optional<int> best;
  std::string_view crash;
  while (true) {
    std::optional<int> next;
    for (int i = 0; i < std::ssize(choice.options); ++i) {
      if (std::ranges::count(tried, choice.options[i].candidate) > 0) continue;
      if (!next || choice.options[i].cost < choice.options[*next].cost) next = i;
    }
    if (!next) break;
    if (!choice.fit) return *next;
    const Fit kernel = choice.fit(*next);
    if (kernel.launchable && kernel.spilled == 0) return *next;
    if (kernel.launchable && (!best || kernel.spilled < choice.fit(*best).spilled)) best = next;
    if (!kernel.crash.empty()) crash = kernel.crash;
    tried.push_back(choice.options[*next].candidate);
  }
  if (!best && !crash.empty()) fail(ErrorKind::kCompilerCrash, "{}", crash);
  if (!best) fail(ErrorKind::kGroupTooLarge, "no {} kernel fits this device's work-groups", choice.work.kind);
  return *best;
}

}  // namespace

void run_best(const Target& target, const Choice& choice) {
  if (const auto preferred = preference != nullptr ? nearest_to(choice, preference->wanted_) : std::nullopt) {
    ++preference->times_taken_;
    choice.run(*preferred);
    return;
  }
  if (choice.options.size() == 1) {
    choice.run(0);
    return;
  }
  Winners& winners = target.stream().device().winners();
  if (winners.claim(choice.work)) {
    std::vector<View> results;
    for (const View* each : choice.results) results.push_back(*each);
    const Option& fastest = choice.options[race(target, choice, results, cheapest_that_fits(choice))];
    winners.keep(choice.work, {.candidate = fastest.candidate, .splits = fastest.splits});
  }
  const std::optional<Winner> winner = winners.find(choice.work);
  const std::optional<int> tuned = winner ? nearest_to(choice, *winner) : std::nullopt;
  choice.run(tuned ? *tuned : cheapest_that_fits(choice));
}

Preference::Preference(Winner wanted) : wanted_(wanted) { preference = this; }

Preference::~Preference() { preference = nullptr; }

}  // namespace paddle_opencl::compute
