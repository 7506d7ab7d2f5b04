#include "device/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "device/error.h"

namespace paddle_opencl {
namespace {

// A user who does not exist is left as it is.
std::string with_home(std::string path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, end - 1);
  if (const auto home = setting("HOME").value_or(""); user.empty() && !home.empty()) return path.replace(0, end, home);
  const passwd* entry = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
  return entry != nullptr ? path.replace(0, end, entry->pw_dir) : path;
}

// A variable that is not set is left as it is.
std::string with_variables(std::string path) {
  for (size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    const size_t braces = path.compare(at, 2, "${") == 0 ? 1 : 0, first = at + 1 + braces;
    size_t end = first;
    while (std::isalnum(static_cast<unsigned char>(path[end])) != 0 || path[end] == '_') ++end;
    const auto value = setting(path.substr(first, end - first).c_str());
    const bool expands = value && (braces == 0 || path[end] == '}');
    if (expands) path.replace(at, end + braces - at, *value);
    at += expands ? value->size() : 1;
  }
  return path;
}

}  // namespace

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
  require(value.empty() || to_switch(value).has_value(), "{} has '{}', but takes 0 or 1", variable, value);
  return to_switch(value).value_or(by_default);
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

std::string normalized(std::string_view line) {
  std::string text(trimmed(line.substr(0, line.find('#'))));
  for (char& each : text) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  return text;
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, "\r\n")) {
    std::string kept = normalized(line.substr(0, std::min(line.find(';'), line.find("//"))));
    const auto sides = split(kept, "=:");
    const bool is_version = sides.size() == 2 && sides[0] == "version";
    if (is_version && to_integer(sides[1]) != 1) return {};
    if (!is_version && !kept.empty()) lines.push_back(std::move(kept));
  }
  return lines;
}

std::optional<int64_t> to_integer(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const std::string_view rest(end, text.end());
  return error == std::errc() && (rest.empty() || rest == ".0") ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> to_bytes(std::string_view text) {
  if (const auto bytes = to_integer(text)) return bytes;
  double count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
  const std::string unit = normalized({end, text.end()});
  for (const std::string prefix : {"k", "m", "g"}) {
    count *= 1024;
    const bool is_unit = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (error == std::errc() && is_unit && std::abs(count) < 0x1p62) return static_cast<int64_t>(count);
  }
  return std::nullopt;
}

std::optional<bool> to_switch(std::string_view text) {
  const std::string word = normalized(text);
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

std::optional<int64_t> to_choice(std::string_view text) {
  const std::optional<bool> on = to_switch(text);
  return on ? std::optional<int64_t>(*on) : to_integer(text);
}

std::filesystem::path path_setting(const char* variable) {
  std::error_code error;
  return std::filesystem::absolute(with_variables(with_home(std::string(setting(variable).value_or("")))), error);
}

}  // namespace paddle_opencl
