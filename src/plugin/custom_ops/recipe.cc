#include "plugin/custom_ops/recipe.h"

#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "compute/formula/composer.h"
#include "compute/formula/derivative.h"
#include "compute/map/formulas.h"

namespace paddle_opencl::plugin {
namespace {

using compute::Expr;
using compute::Formula;

// A recipe's steps, applied to the parameters of a new formula.
class Wired {
 public:
  Wired(compute::Composer& composer, const Wiring& recipe) : composer_(composer), recipe_(recipe) {
    for (size_t i = 0; i < recipe.tensors + recipe.numbers; ++i)
      values_.at(i < recipe.tensors ? Recipe::kTensor : Recipe::kNumber).push_back(composer.input());
  }

  // Dropout's second argument is its probability, from which `keep` makes whether an element stays.
  Expr apply(const std::function<Expr(Expr)>& keep) {
    size_t used = 0;
    for (const std::string& name : recipe_.steps) {
      const Formula formula = compute::find_formulas(name).real;
      Step& step = steps_.emplace_back();
      for (int i = 0; i < formula.tree().parameter_count; ++i) {
        const int wire = step.wires.emplace_back(recipe_.wiring.at(used++));
        step.arguments.push_back(values_.at(wire % Recipe::kSources).at(wire / Recipe::kSources));
      }
      if (name == "dropout") step.arguments[1] = keep(step.arguments[1]);
      values_[Recipe::kStep].push_back(composer_.apply(formula, step.arguments));
    }
    return values_[Recipe::kStep].back();
  }

  // Of the tensors, after apply(). It takes the formulas of Paddle's gradient ops, so that kinks fall the same way.
  std::vector<Expr> gradients(const Expr& given) {
    std::map<int, Expr> by_wire{{Recipe::wire(Recipe::kStep, steps_.size() - 1), given}};
    for (size_t i = steps_.size(); i-- > 0;) {
      const Expr outer = by_wire.at(Recipe::wire(Recipe::kStep, i));
      for (int position = 0; std::cmp_less(position, steps_[i].wires.size()); ++position) {
        const int wire = steps_[i].wires[position];
        if (wire % Recipe::kSources == Recipe::kNumber) continue;
        const Expr share = through(i, position, outer);
        Expr& sum = by_wire[wire];
        sum = sum ? composer_.apply(compute::formulas_of("add").real, {sum, share}) : share;
      }
    }
    std::vector<Expr> all(recipe_.tensors);
    for (size_t i = 0; i < all.size(); ++i) all[i] = by_wire.at(Recipe::wire(Recipe::kTensor, i));
    return all;
  }

 private:
  struct Step {
    std::vector<int> wires;
    std::vector<Expr> arguments;
  };

  Expr through(size_t index, int position, const Expr& outer) {
    const std::string& name = recipe_.steps[index];
    std::vector<Expr> arguments = steps_[index].arguments;
    if (name == "add" || name == "assign") return outer;
    if (const std::string own = name + (position == 0 ? "_dx" : "_dy"); compute::has_formulas(own)) {
      arguments.insert(arguments.begin(), outer);
      const Formula formula = compute::find_formulas(own).real;
      arguments.resize(formula.tree().parameter_count);
      return composer_.apply(formula, arguments);
    }
    if (!compute::has_formulas(name + "_grad")) {
      const Expr slope = composer_.apply(compute::derivative(compute::find_formulas(name).real, position), arguments);
      return composer_.apply(compute::formulas_of("multiply").real, {outer, slope});
    }
    const Formula formula = compute::find_formulas(name + "_grad").real;
    const std::map<std::string_view, Expr> named{
        {"x", arguments[0]}, {"y", values_[Recipe::kStep][index]}, {"dy", outer}};
    std::vector<Expr> passed;
    size_t next = 1;
    for (const compute::Variable& each : formula.tree().parameters())
      passed.push_back(named.contains(each.name) ? named.at(each.name) : arguments.at(next++));
    return composer_.apply(formula, passed);
  }

  compute::Composer& composer_;
  const Wiring& recipe_;
  std::array<std::vector<Expr>, Recipe::kSources> values_;
  std::vector<Step> steps_;
};

Formula compose(const Wiring& recipe) {
  compute::Composer composer;
  Wired wired(composer, recipe);
  if (!recipe.drops()) return composer.finish({wired.apply(nullptr)});
  std::vector<Expr> draw(3);
  for (Expr& each : draw) each = composer.input(compute::Type::vector(compute::DType::kUInt64));
  Expr kept;
  const Expr result = wired.apply([&](const Expr& probability) {
    draw.push_back(probability);
    return kept = composer.apply(
               "ulong seed, ulong offset, ulong i, p => where(random_uniform(seed, offset, i) >= p, 1, 0)", draw);
  });
  return composer.finish({result, kept});
}

ChainGradients compose_gradients(const Wiring& recipe) {
  ChainGradients made;
  for (size_t only = 0; only <= recipe.tensors; ++only) {
    compute::Composer composer;
    const Expr given = composer.input();
    Wired wired(composer, recipe);
    Expr kept = composer.input();
    wired.apply([&](const Expr& /*probability*/) { return kept; });
    const std::vector<Expr> all = wired.gradients(given);
    if (only == recipe.tensors) {
      made.all = composer.finish(all);
      continue;
    }
    made.each.push_back(composer.finish({all[only]}));
    made.kinds.push_back(all[only] == given ? ChainGradients::kGiven : std::ranges::find(all, all[only]) - all.begin());
  }
  return made;
}

template <auto Make>
const auto& remembered(const Wiring& recipe) {
  using Key = std::tuple<size_t, size_t, std::vector<int>, std::vector<std::string>>;
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::map<Key, decltype(Make(recipe)), std::less<>>;
  const std::scoped_lock lock(mutex);
  const auto key = std::tie(recipe.tensors, recipe.numbers, recipe.wiring, recipe.steps);
  const auto found = known.find(key);
  return (found != known.end() ? found : known.emplace(key, Make(recipe)).first)->second;
}

}  // namespace

bool Wiring::drops() const { return std::ranges::count(steps, "dropout") > 0; }

int Wiring::tensors_before_dropout() const {
  std::vector<int> sources;  // of each step
  size_t used = 0;
  for (const std::string& name : steps) {
    int bits = 0;
    for (int i = Formula(compute::find_formulas(name).real).tree().parameter_count; i > 0; --i) {
      const auto [index, source] = std::div(wiring.at(used++), Recipe::kSources);
      bits |= source == Recipe::kTensor ? 1 << index : source == Recipe::kStep ? sources.at(index) : 0;
    }
    if (name == "dropout") return bits;
    sources.push_back(bits);
  }
  return 0;
}

Formula Wiring::formula() const { return steps.empty() ? Formula() : remembered<compose>(*this); }

const ChainGradients& Wiring::gradients() const { return remembered<compose_gradients>(*this); }

}  // namespace paddle_opencl::plugin
