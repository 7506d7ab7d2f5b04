#include "compute/map/chain.h"

#include <functional>
#include <map>

#include "compute/core/memo.h"
#include "compute/formula/composer.h"
#include "compute/map/elementwise.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

const ElementwiseOp& op_named(std::string_view name) {
  const ElementwiseOp* op = find_elementwise(name);
  require(op != nullptr, "there is no elementwise op '{}'", name);
  return *op;
}

// A chain's steps, applied to the parameters of a new formula.
class Tape {
 public:
  Tape(Composer& composer, const OpChain& chain) : composer_(composer), chain_(chain) {
    for (size_t i = 0; i < chain.tensors + chain.numbers; ++i)
      values_.at(i < chain.tensors ? OpChain::kTensor : OpChain::kNumber).push_back(composer.input());
  }

  // Dropout's second argument is its probability, from which `keep` makes whether an element stays.
  Expr forward(const std::function<Expr(Expr)>& keep) {
    size_t used = 0;
    for (const std::string& name : chain_.steps) {
      Step& step = steps_.emplace_back(Step{.op = &op_named(name)});
      for (int i = 0; i < arity_of(name); ++i) {
        const int code = step.codes.emplace_back(chain_.arguments.at(used++));
        step.arguments.push_back(values_.at(code % OpChain::kSources).at(code / OpChain::kSources));
      }
      if (name == "dropout") step.arguments[1] = keep(step.arguments[1]);
      values_[OpChain::kStep].push_back(composer_.apply(step.op->formula(), step.arguments));
    }
    return values_[OpChain::kStep].back();
  }

  // The tensors' gradients. As autograd would, it runs each op's own gradient, so that kinks fall the same way.
  std::vector<Expr> backward(const Expr& dy) {
    std::map<int, Expr> sums{{OpChain::argument(OpChain::kStep, steps_.size() - 1), dy}};
    for (size_t i = steps_.size(); i-- > 0;) {
      const Expr arriving = sums.at(OpChain::argument(OpChain::kStep, i));
      for (int tensor = 0; tensor < steps_[i].op->tensors(); ++tensor) {
        const int code = steps_[i].codes[tensor];
        if (code % OpChain::kSources == OpChain::kNumber) continue;
        const Expr term = step_gradient(i, tensor, arriving);
        Expr& sum = sums[code];
        sum = sum ? composer_.apply(elementwise("add").formula(), {sum, term}) : term;
      }
    }
    std::vector<Expr> all(chain_.tensors);
    for (size_t i = 0; i < all.size(); ++i) all[i] = sums.at(OpChain::argument(OpChain::kTensor, i));
    return all;
  }

 private:
  struct Step {
    const ElementwiseOp* op;
    std::vector<int> codes;
    std::vector<Expr> arguments;
  };

  // A gradient's parameters are found by their names.
  Expr step_gradient(size_t index, int tensor, const Expr& dy) {
    const Step& step = steps_[index];
    std::map<std::string_view, Expr> named{{"y", values_[OpChain::kStep][index]}, {"dy", dy}};
    for (size_t i = 0; i < step.arguments.size(); ++i)
      named[step.op->formula().tree().variables[i].name] = step.arguments[i];
    const Formula gradient = step.op->gradient(DType::kFloat32, tensor);
    std::vector<Expr> arguments;
    for (const Variable& each : gradient.tree().parameters()) arguments.push_back(named.at(each.name));
    return composer_.apply(gradient, arguments);
  }

  Composer& composer_;
  const OpChain& chain_;
  std::array<std::vector<Expr>, OpChain::kSources> values_;
  std::vector<Step> steps_;
};

Formula compose(const OpChain& chain) {
  Composer composer;
  Tape tape(composer, chain);
  if (!chain.has_dropout()) return composer.finish({tape.forward(nullptr)});
  std::vector<Expr> draw(3);
  for (Expr& each : draw) each = composer.input(Type::vector(DType::kUInt64));
  Expr kept;
  const Expr result = tape.forward([&](const Expr& probability) {
    draw.push_back(probability);
    return kept = composer.apply(
               "ulong seed, ulong offset, ulong i, p => where(random_uniform(seed, offset, i) >= p, 1, 0)", draw);
  });
  return composer.finish({result, kept});
}

ChainGradients compose_gradients(const OpChain& chain) {
  ChainGradients made;
  for (size_t only = 0; only <= chain.tensors; ++only) {
    Composer composer;
    const Expr dy = composer.input();
    Tape tape(composer, chain);
    Expr kept = composer.input();
    tape.forward([&](const Expr& /*probability*/) { return kept; });
    const std::vector<Expr> all = tape.backward(dy);
    if (only == chain.tensors) {
      made.all = composer.finish(all);
      continue;
    }
    made.each.push_back(composer.finish({all[only]}));
    made.same_as.push_back(all[only] == dy ? ChainGradients::kUnchanged
                                           : std::ranges::find(all, all[only]) - all.begin());
  }
  return made;
}

template <auto Make>
const auto& composed_once(const OpChain& chain) {
  using Key = std::tuple<size_t, size_t, std::vector<int>, std::vector<std::string>>;
  return memoized<Key>(std::tie(chain.tensors, chain.numbers, chain.arguments, chain.steps),
                       [&] { return Make(chain); });
}

}  // namespace

int arity_of(std::string_view step) { return op_named(step).formula().tree().parameter_count; }

std::optional<DType> OpChain::dtype() const {
  if (steps.empty() || !steps.back().starts_with("as_")) return std::nullopt;
  return dtype_named(std::string_view(steps.back()).substr(3));
}

bool OpChain::has_dropout() const { return std::ranges::count(steps, "dropout") > 0; }

int OpChain::tensors_before_dropout() const {
  std::vector<int> sources;  // of each step
  size_t used = 0;
  for (const std::string& name : steps) {
    int bits = 0;
    for (int i = arity_of(name); i > 0; --i) {
      const auto [index, source] = std::div(arguments.at(used++), kSources);
      if (source == kTensor) bits |= 1 << index;
      if (source == kStep) bits |= sources.at(index);
    }
    if (name == "dropout") return bits;
    sources.push_back(bits);
  }
  return 0;
}

Formula OpChain::formula() const { return steps.empty() ? Formula() : composed_once<compose>(*this); }

const ChainGradients& OpChain::gradients() const { return composed_once<compose_gradients>(*this); }

}  // namespace paddle_opencl::compute
