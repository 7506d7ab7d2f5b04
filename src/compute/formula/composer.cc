#include "compute/formula/composer.h"

#include <algorithm>
#include <functional>

#include "compute/core/memo.h"
#include "compute/formula/substitution.h"
#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

const Expr& only_result(const Tree& tree) {
  require(tree.results.size() == 1, "the formula '{}' has {} results, not one", tree.name, tree.results.size());
  return tree.results[0];
}

// A step would be computed once for each row, so those of the term go into the sum.
Tree sum_of(const Tree& term) {
  TreeBuilder builder(term.text);
  Substitution inlined(builder, term, copy_parameters(builder, term), Substitution::Steps::kInlined);
  return builder.finish(
      {builder.define({.name = "total", .value = inlined(only_result(term)), .combiner = "SUM", .pass = 0})});
}

Tree with_sums_first(const Tree& inner, int first, int end) {
  TreeBuilder builder(inner.text);
  std::vector<Expr> arguments = copy_parameters(builder, inner);
  for (int i = first; i < end; ++i)
    arguments[i] = builder.define({.name = "total", .value = arguments[i], .combiner = "SUM", .pass = 0});
  Substitution substituted(builder, inner, arguments);
  std::vector<Expr> results(inner.results.size());
  std::ranges::transform(inner.results, results.begin(), std::ref(substituted));
  return builder.finish(results);
}

Tree inline_epilogue(const Tree& outer, const Tree& inner, int taken) {
  TreeBuilder builder(outer.text);
  std::vector<Expr> variables = copy_parameters(builder, outer), arguments(taken);
  for (const Variable& each : inner.parameters().subspan(taken))
    arguments.push_back(builder.parameter(each.name, each.type));
  const std::function<Expr(const Expr&)> copy = [&](const Expr& node) {
    if (node->kind == Node::Kind::kVariable) return variables[node->variable];
    Node made = *node;
    std::ranges::transform(made.operands, made.operands.begin(), copy);
    if (made.kind != Node::Kind::kCall || made.text != "epilogue") return builder.make(made);
    std::copy_n(made.operands.begin(), taken, arguments.begin());
    return Substitution(builder, inner, arguments, Substitution::Steps::kInlined)(only_result(inner));
  };
  for (Variable step : outer.steps()) {
    step.value = copy(step.value);
    variables.push_back(builder.define(step));
  }
  std::vector<Expr> results(outer.results.size());
  std::ranges::transform(outer.results, results.begin(), copy);
  return builder.finish(results);
}

}  // namespace

Formula after_sums(Formula formula, int first, int end) {
  return memoized(std::tuple(formula, first, end),
                  [&] { return Formula(with_sums_first(formula.tree(), first, end)); });
}

Formula with_epilogue(Formula outer, Formula inner, int taken) {
  return memoized(std::pair(outer, inner), [&] { return Formula(inline_epilogue(outer.tree(), inner.tree(), taken)); });
}

Expr Composer::apply(Formula formula, const std::vector<Expr>& arguments) {
  const Tree& tree = formula.tree();
  Substitution substituted(builder_, tree, arguments);
  // Even a step that nothing uses may check an index.
  for (int i = tree.parameter_count; i < std::ssize(tree.variables); ++i) substituted.variable(i);
  const Expr value = substituted(only_result(tree));
  return value->kind == Node::Kind::kVariable ? value : builder_.define({.name = "step", .value = value});
}

Formula summed(Formula term) {
  return memoized(term, [&] { return Formula(sum_of(term.tree())); });
}

}  // namespace paddle_opencl::compute
