#include "plugin/custom_ops/recipe.h"

#include <map>
#include <mutex>

#include "compute/formula/composer.h"
#include "compute/map/formulas.h"
#include "device/error.h"

namespace paddle_opencl::plugin {
namespace {

compute::Formula compose(const std::vector<std::string>& steps, const std::vector<int>& wiring, size_t tensors,
                         size_t numbers) {
  compute::Composer composer;
  std::array<std::vector<compute::Expr>, Recipe::kSources> values;
  for (size_t i = 0; i < tensors + numbers; ++i)
    values.at(i < tensors ? Recipe::kTensor : Recipe::kNumber).push_back(composer.input());
  size_t used = 0;
  for (const std::string& step : steps) {
    const compute::Formula formula = compute::find_formulas(step).real;
    std::vector<compute::Expr> arguments(formula.tree().parameter_count);
    for (auto& argument : arguments) {
      const int wire = wiring.at(used++);
      argument = values.at(wire % Recipe::kSources).at(wire / Recipe::kSources);
    }
    values[Recipe::kStep].push_back(composer.apply(formula, arguments));
  }
  return composer.finish({values[Recipe::kStep].back()});
}

}  // namespace

compute::Formula formula_of(const std::vector<std::string>& steps, const std::vector<int>& wiring, size_t tensors,
                            size_t numbers) {
  if (steps.empty()) return {};
  using Key = std::tuple<size_t, size_t, std::vector<int>, std::vector<std::string>>;
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::map<Key, compute::Formula, std::less<>>;
  const std::scoped_lock lock(mutex);
  const auto key = std::tie(tensors, numbers, wiring, steps);
  const auto found = known.find(key);
  return (found != known.end() ? found : known.emplace(key, compose(steps, wiring, tensors, numbers)).first)->second;
}

}  // namespace paddle_opencl::plugin
