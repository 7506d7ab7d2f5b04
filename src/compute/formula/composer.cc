#include "compute/formula/composer.h"

#include <fmt/ranges.h>

#include <map>
#include <mutex>
#include <regex>
#include <set>

#include "device/error.h"

namespace paddle_opencl::compute {
namespace {

using Names = std::map<std::string, std::string, std::less<>>;

std::string renamed(std::string_view expression, const Names& names) {
  static const std::regex pieces(R"([\w.]+|[^\w.]+)");
  std::string text;
  for (std::cregex_iterator piece(expression.begin(), expression.end(), pieces), end; piece != end; ++piece) {
    const auto found = names.find(piece->str());
    text += found != names.end() ? found->second : piece->str();
  }
  return text;
}

}  // namespace

Composer::Value Composer::input() { return parameters_.emplace_back(fmt::format("in{}", parameters_.size())); }

Composer::Value Composer::apply(Formula formula, const std::vector<Value>& arguments) {
  const Syntax syntax = parse(formula);
  require(syntax.parameters.size() == arguments.size() && syntax.results.size() == 1,
          "the formula '{}' does not make one value of {}", formula, arguments.size());
  Names names;
  for (size_t i = 0; i < arguments.size(); ++i) names.emplace(syntax.parameters[i].name, arguments[i]);
  const auto define = [&](std::string_view expression) {
    Value name = fmt::format("step{}", steps_.size());
    steps_.push_back(fmt::format("{} = {}; ", name, renamed(expression, names)));
    return name;
  };
  for (const Step& step : syntax.steps) {
    for (const Definition& value : step) names.emplace(value.name, define(value.expression));
  }
  return define(syntax.results[0]);
}

Formula Composer::finish(const std::vector<Value>& results) const {
  return lasting(
      fmt::format("{} => {}{}", fmt::join(parameters_, ", "), fmt::join(steps_, ""), fmt::join(results, ", ")));
}

Formula lasting(std::string_view text) {
  static auto& mutex = *new std::mutex;
  static auto& texts = *new std::set<std::string, std::less<>>;
  const std::scoped_lock lock(mutex);
  const auto found = texts.find(text);
  return *(found != texts.end() ? found : texts.emplace(text).first);
}

}  // namespace paddle_opencl::compute
