#include "device/program/program_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "device/settings.h"

// A file is the driver's binary followed by its 64-bit XXH3 hash, seeded with the key's: drivers crash on damaged
// binaries, and would run another program's.

namespace paddle_opencl {

namespace fs = std::filesystem;
namespace {

constexpr std::string_view kDraft = "draft-XXXXXX";

XXH64_hash_t seal(std::string_view key, const ProgramCache::Binary& binary) {
  return XXH3_64bits_withSeed(binary.data(), binary.size(), XXH3_64bits(key.data(), key.size()));
}

}  // namespace

fs::path ProgramCache::default_folder() {
  if (fs::path folder = path_setting(kCacheVariable); !folder.empty()) return folder;
  if (const fs::path cache = path_setting("XDG_CACHE_HOME"); !cache.empty()) return cache / "paddle-opencl";
  const fs::path home = path_setting("HOME");
  return home.empty() ? home : home / ".cache" / "paddle-opencl";
}

fs::path ProgramCache::path_of(std::string_view key) const {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return folder_ / fmt::format("{:016x}{:016x}.program-v1", hash.high64, hash.low64);
}

std::optional<ProgramCache::Binary> ProgramCache::load(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = path_of(key);
  std::error_code error;
  // A binary is code, so none is run that another user owns, unless that is root.
  struct stat status{};
  XXH64_hash_t hash = 0;
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_uid != geteuid() && status.st_uid != 0))
    return std::nullopt;
  const auto size = static_cast<uintmax_t>(status.st_size);
  if (size <= sizeof(hash) || size > limit_) return std::nullopt;

  Binary binary(size - sizeof(hash));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(binary.data()), std::ssize(binary));
  file.read(reinterpret_cast<char*>(&hash), sizeof(hash));
  if (!file || hash != seal(key, binary)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return binary;
}

void ProgramCache::store(std::string_view key, const Binary& binary) {
  if (folder_.empty() || binary.empty()) return;
  std::error_code error;
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);

  // Written aside and renamed, so that other processes see a whole file or none.
  std::string draft = folder_ / kDraft;
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  close(descriptor);
  const XXH64_hash_t hash = seal(key, binary);
  std::ofstream file(draft, std::ios::binary);
  file.write(reinterpret_cast<const char*>(binary.data()), std::ssize(binary));
  file.write(reinterpret_cast<const char*>(&hash), sizeof(hash));
  file.close();
  if (file) fs::rename(draft, path_of(key), error);
  fs::remove(draft, error);
  if (binary.size() < room_) {
    room_ -= binary.size();
  } else {
    trim();
  }
}

void ProgramCache::trim() {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code gone;
    const uintmax_t size = entry->file_size(gone);
    const bool is_ours = name.ends_with(".program-v1") || (name.starts_with("draft-") && name.size() == kDraft.size());
    if (is_ours && !gone) files.emplace_back(entry->last_write_time(gone), size, entry->path());
  }
  std::ranges::sort(files, std::greater());
  room_ = limit_ / 16;
  uintmax_t kept = room_;
  for (const auto& [time, size, path] : files) {
    kept += size;
    if (kept > limit_) fs::remove(path, error);
  }
}

}  // namespace paddle_opencl
