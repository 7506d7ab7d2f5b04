#include "device/settings.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "device/error.h"

namespace paddle_opencl {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kPadding = " \t\r\n\"'";
  const size_t first = text.find_first_not_of(kPadding);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kPadding) - first + 1);
}

std::optional<std::string_view> setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::optional(trimmed(value)) : std::nullopt;
}

bool is_switched_on(const char* variable, bool by_default) {
  const std::string_view value = setting(variable).value_or("");
  require(value.empty() || value == "0" || value == "1", "{} has '{}', but takes 0 or 1", variable, value);
  return value.empty() ? by_default : value == "1";
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, begin), text.size());
    if (const auto piece = trimmed(text.substr(begin, end - begin)); !piece.empty()) pieces.push_back(piece);
    begin = end + 1;
  }
  return pieces;
}

std::optional<int64_t> to_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace paddle_opencl
