#include "device/tuning/tuning.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <set>

#include "device/program/program_cache.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

// Once, though a file is read for each device.
void warn_of(const std::string& line) {
  static std::mutex mutex;
  static std::set<std::string> seen;
  const std::scoped_lock lock(mutex);
  if (!seen.insert(line).second) return;
  std::string shown = line.substr(0, 80);
  std::ranges::replace_if(shown, [](char each) { return each < ' ' || each > '~'; }, '?');
  fmt::print(stderr,
             "paddle-opencl: the .tuning file in {} has '{}', which is skipped, as it is no knob=choice in UTF-8.\n",
             ProgramCache::default_folder().string(), shown);
}

}  // namespace

bool set_knob(Tuning& tuning, std::string_view name, std::string_view value) {
  // Stored files have these, which the race of candidates has replaced.
  if (name == "gemm_results" || name == "gemm_groups") return true;
  const auto* knob = std::ranges::find(kKnobs, name, &Knob::name);
  const int64_t choice = to_choice(value).value_or(-1);
  if (knob == kKnobs.end() || std::ranges::count(knob->choices, choice) == 0) return false;
  tuning.*knob->member = choice;
  return true;
}

Tuning parse_tuning(std::string_view text) {
  Tuning tuning;
  for (const std::string& line : lines_of(text)) {
    const auto sides = split(line, "=:");
    if (sides.size() != 2 || !set_knob(tuning, sides[0], sides[1])) warn_of(line);
  }
  return tuning;
}

std::filesystem::path file_of_model(std::string_view model, std::string_view extension) {
  const std::filesystem::path folder = ProgramCache::default_folder();
  return folder.empty() ? folder
                        : folder / fmt::format("{:016x}{}", XXH3_64bits(model.data(), model.size()), extension);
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
