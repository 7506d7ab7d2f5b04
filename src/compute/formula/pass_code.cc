#include "compute/formula/pass_code.h"

#include "compute/formula/combiners.cl.h"
#include "compute/formula/combiners.h"

namespace paddle_opencl::compute {
namespace {

std::vector<const Variable*> values_of(const Tree& tree, int pass) {
  std::vector<const Variable*> values;
  for (const Variable& step : tree.steps()) {
    if (step.pass == pass) values.push_back(&step);
  }
  return values;
}

int widest_value(const Tree& tree, DType math) {
  int widest = 4;
  for (const Variable& step : tree.steps()) {
    if (step.pass >= 0) widest = std::max(widest, size_of(step.type.lanes_for(math)));
  }
  return widest;
}

std::vector<Expr> terms_of(const Tree& tree, int pass) {
  std::vector<Expr> terms;
  for (const Variable* value : values_of(tree, pass)) terms.push_back(value->value);
  return terms;
}

std::string macros_of(const Emitter& emitter, int pass) {
  const std::vector<const Variable*> values = values_of(emitter.tree(), pass);
  std::string listed;
  std::string merged;
  std::string terms = emitter.loads(terms_of(emitter.tree(), pass));
  for (size_t first = 0, count = 0; first < values.size(); first += count) {
    const std::string_view combiner = values[first]->combiner;
    count = find_combiner(combiner)->values;
    std::vector<std::string> arguments(3 * count);
    for (size_t i = 0; i < count; ++i) {
      const Variable& value = *values[first + i];
      const std::string name = emitter.name(value);
      const std::string_view type = info(emitter.lanes_of(value.type)).opencl;
      listed += fmt::format("f({0}, {1}, {2}, START_{3}({0}, {4}), a, b) ", type, first + i, name, combiner, i);
      terms += fmt::format("a##{} = {}; ", name, emitter.expression(*value.value));
      arguments[i] = "to##" + name;
      arguments[count + i] = "a##" + name;
      arguments[2 * count + i] = "b##" + name;
    }
    merged += fmt::format("MERGE_{}({}) ", combiner, fmt::join(arguments, ", "));
  }
  return fmt::format(
      "#define VALUES_{0}(f, a, b) {1}\n#define MERGE_{0}(to, a, b) {2}\n#define TERMS_{0}(a) {{ {3}}}\n", pass, listed,
      merged, terms);
}

}  // namespace

int64_t most_values(const Tree& tree) {
  int64_t most = 1;
  for (int pass = 0; pass < tree.passes; ++pass)
    most = std::max(most, std::ranges::count(tree.steps(), pass, &Variable::pass));
  return most;
}

int64_t exchange_bytes(const Tree& tree, DType math) { return most_values(tree) * widest_value(tree, math); }

std::string pass_code(const Emitter& emitter, DType math, SubGroups sub_groups) {
  const Tree& tree = emitter.tree();
  std::string text =
      fmt::format("{}typedef {} Widest;\n#define MOST_VALUES {}\n{}", sub_group_source(sub_groups),
                  widest_value(tree, math) == 8 ? "ulong" : "uint", most_values(tree), source::combiners);
  for (int pass = 0; pass < tree.passes; ++pass) text += macros_of(emitter, pass);
  return text;
}

}  // namespace paddle_opencl::compute
