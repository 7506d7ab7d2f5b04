#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace paddle_opencl {

inline constexpr const char* kVisibleDevicesVariable = "OPENCL_VISIBLE_DEVICES";
inline constexpr const char* kOverrideVariable = "PADDLE_OPENCL_OVERRIDE";
inline constexpr const char* kWarnVariable = "PADDLE_OPENCL_WARN_FALLBACK";
inline constexpr const char* kCacheVariable = "PADDLE_OPENCL_CACHE_DIR";
inline constexpr const char* kCheckOrderVariable = "PADDLE_OPENCL_CHECK_ORDER";
inline constexpr const char* kTimeoutVariable = "PADDLE_OPENCL_COMM_TIMEOUT";

// Without surrounding white space and quotes, which .env files and Docker leave in.
std::string_view trimmed(std::string_view text);
std::optional<std::string_view> setting(const char* variable);
// Of a variable that is a switch.
bool is_switched_on(const char* variable, bool by_default);
// The trimmed, non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
// In lower case, trimmed, and without a comment from #.
std::string normalized(std::string_view line);
// The lines of a file of settings, normalized, without empty ones, comments from ; or //, and the line `version=1`. A
// file of another version has none.
std::vector<std::string> lines_of(std::string_view text);

// The number may be written as +8 or 8.0 too.
std::optional<int64_t> to_integer(std::string_view text);
// With an optional unit, as in 512M, 1.5GB or 8 GiB. All count in powers of 1024.
std::optional<int64_t> to_bytes(std::string_view text);
// 1, true, yes or on, and their opposites, in any case.
std::optional<bool> to_switch(std::string_view text);
// An integer, or a switch as 1 or 0.
std::optional<int64_t> to_choice(std::string_view text);
// The absolute path in a variable, or an empty one. ~ and $NAME are expanded, as .env files and Docker leave them in.
std::filesystem::path path_setting(const char* variable);

}  // namespace paddle_opencl
