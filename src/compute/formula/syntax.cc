#include "compute/formula/syntax.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "device/error.h"
#include "device/settings.h"

namespace paddle_opencl::compute {
namespace {

constexpr auto kCombiners = std::to_array<std::string_view>({"SUM", "PRODUCT", "MAX", "MIN"});

std::vector<std::string_view> split_outside_brackets(std::string_view text) {
  std::vector<std::string_view> pieces;
  size_t begin = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += static_cast<int>(text[i] == '(') - static_cast<int>(text[i] == ')');
    if (text[i] == ',' && depth == 0) {
      pieces.push_back(trimmed(text.substr(begin, i - begin)));
      begin = i + 1;
    }
  }
  pieces.push_back(trimmed(text.substr(begin)));
  return pieces;
}

Declaration parse_declaration(std::string_view text) {
  const auto words = split(text, " ");
  if (words.size() == 1) return {.name = words[0], .type = std::nullopt};
  if (words.size() == 2 && words[0] == "complex") return {.name = words[1], .type = DType::kComplex64};
  const auto* type = std::ranges::find(kDTypes, words.at(0), &DTypeInfo::opencl);
  require(words.size() == 2 && type != kDTypes.end() && type->size >= 4, "'{}' is no declaration in a formula", text);
  return {.name = words[1], .type = type->math};
}

// The combiner that an expression starts with, if any.
std::string_view combiner_of(std::string_view expression) {
  const std::string_view call = trimmed(expression.substr(0, expression.find('(')));
  return std::ranges::find(kCombiners, call) != kCombiners.end() ? call : "";
}

Definition parse_definition(std::string_view text) {
  const size_t equals = text.find('=');
  require(equals != std::string_view::npos, "'{}' is no definition in a formula", text);
  const std::string_view expression = trimmed(text.substr(equals + 1));
  const std::string_view combiner = combiner_of(expression);
  return {parse_declaration(text.substr(0, equals)), combiner, expression.substr(combiner.size())};
}

}  // namespace

Syntax parse(Formula formula) {
  const size_t arrow = formula.find("=>");
  require(arrow != Formula::npos, "the formula '{}' has no =>", formula);
  Syntax syntax;
  for (const auto text : split(formula.substr(0, arrow), ",")) syntax.parameters.push_back(parse_declaration(text));
  const auto statements = split(formula.substr(arrow + 2), ";");
  for (size_t i = 0; i + 1 < statements.size(); ++i) {
    Step& step = syntax.steps.emplace_back();
    for (const auto text : split_outside_brackets(statements[i])) step.push_back(parse_definition(text));
  }
  syntax.results = split_outside_brackets(statements.at(statements.size() - 1));
  return syntax;
}

bool mentions(std::string_view code, std::string_view name) {
  const auto in_word = [&](size_t i) { return i < code.size() && (std::isalnum(code[i]) != 0 || code[i] == '_'); };
  for (size_t at = code.find(name); at != std::string_view::npos; at = code.find(name, at + 1)) {
    if (!in_word(at - 1) && !in_word(at + name.size())) return true;
  }
  return false;
}

Combining count_combining(Formula formula) {
  Combining found;
  size_t step_end = 0;
  for (size_t at = formula.find('='); at != Formula::npos; at = formula.find('=', at + 1)) {
    if (combiner_of(formula.substr(at + 1)).empty()) continue;
    ++found.values;
    if (at > step_end) ++found.steps;
    step_end = formula.find(';', at);
  }
  return found;
}

}  // namespace paddle_opencl::compute
