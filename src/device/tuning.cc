#include "device/tuning.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>

#include "device/program_cache.h"
#include "device/settings.h"

namespace paddle_opencl {

bool set_knob(Tuning& tuning, std::string_view name, std::string_view value) {
  const auto* knob = std::ranges::find(kKnobs, name, &Knob::name);
  const int64_t choice = to_integer(value).value_or(-1);
  if (knob == kKnobs.end() || std::ranges::count(knob->choices, choice) == 0) return false;
  tuning.*knob->member = choice;
  return true;
}

Tuning parse_tuning(std::string_view text) {
  Tuning tuning;
  bool has_version = false;
  for (const std::string_view line : split(text, "\r\n")) {
    const auto sides = split(line, "=");
    if (sides.size() == 2 && sides[0] == "version" && sides[1] == "1") {
      has_version = true;
    } else if (sides.size() != 2 || !set_knob(tuning, sides[0], sides[1])) {
      return {};
    }
  }
  return has_version ? tuning : Tuning{};
}

std::filesystem::path tuning_file(std::string_view device) {
  const std::filesystem::path folder = ProgramCache::default_folder();
  return folder.empty() ? folder : folder / fmt::format("{:016x}.tuning", XXH3_64bits(device.data(), device.size()));
}

std::filesystem::path winners_file(std::string_view device) {
  std::filesystem::path file = tuning_file(device);
  return file.empty() ? file : file.replace_extension(".winners");
}

std::string read_text(const std::filesystem::path& file) {
  constexpr uintmax_t kLargest = 16 << 20;
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  std::string text(error || size > kLargest ? 0 : size, '\0');
  if (!text.empty()) std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text));
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

}  // namespace paddle_opencl
