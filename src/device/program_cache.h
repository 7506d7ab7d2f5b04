#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace paddle_opencl {

// Compiled programs on disk, one file each, shared between processes. It never fails: a damaged, missing or
// unwritable file only costs a build.
class ProgramCache {
 public:
  using Binary = std::vector<unsigned char>;

  // An empty path caches nothing.
  explicit ProgramCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  // PADDLE_OPENCL_CACHE_DIR, or paddle-opencl in the user's cache folder.
  static std::filesystem::path default_folder();

  // `key` is all that the binary depends on: device, driver, options and source.
  std::optional<Binary> load(std::string_view key) const;
  void store(std::string_view key, const Binary& binary) const;

 private:
  std::filesystem::path path_of(std::string_view key) const;

  std::filesystem::path folder_;
};

}  // namespace paddle_opencl
