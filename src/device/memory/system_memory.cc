#include "device/memory/system_memory.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "device/settings.h"

namespace paddle_opencl {
namespace {

// What follows `label` in the first line that starts with it.
std::string field(const std::filesystem::path& file, std::string_view label) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return line.substr(label.size());
  }
  return {};
}

std::optional<int64_t> number(const std::filesystem::path& file, std::string_view label = "") {
  const std::string text = field(file, label);
  const auto words = split(text, " ");
  return words.empty() ? std::nullopt : to_integer(words[0]);
}

}  // namespace

int64_t total_system_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

int64_t available_system_memory() {
  int64_t available = number("/proc/meminfo", "MemAvailable:").value_or(total_system_memory() >> 10) << 10;
  // Each control group around this process may have a limit, towards which files that it has cached count too.
  std::filesystem::path folder = "/sys/fs/cgroup";
  for (const auto& group : std::filesystem::path("./" + field("/proc/self/cgroup", "0::/"))) {
    folder /= group;
    const std::optional<int64_t> limit = number(folder / "memory.max");
    if (!limit) continue;
    const int64_t cached = number(folder / "memory.stat", "active_file ").value_or(0) +
                           number(folder / "memory.stat", "inactive_file ").value_or(0);
    available = std::min(available, *limit - number(folder / "memory.current").value_or(0) + cached);
  }
  return available;
}

}  // namespace paddle_opencl
