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

  // An empty path caches nothing. Beyond `limit` bytes, the files that were used longest ago go.
  explicit ProgramCache(std::filesystem::path folder, uintmax_t limit = uintmax_t{1} << 30)
      : folder_(std::move(folder)), limit_(limit) {}
  // PADDLE_OPENCL_CACHE_DIR, or paddle-opencl in the user's cache folder.
  static std::filesystem::path default_folder();

  // `key` is all that the binary depends on: device, driver, options and source.
  std::optional<Binary> load(std::string_view key) const;
  void store(std::string_view key, const Binary& binary);

 private:
  std::filesystem::path path_of(std::string_view key) const;
  void trim();

  std::filesystem::path folder_;
  uintmax_t limit_;
  uintmax_t room_ = 0;  // what may be stored before the folder is measured again
};

}  // namespace paddle_opencl
