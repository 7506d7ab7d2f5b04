#pragma once

#include <cstdint>
#include <optional>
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
// Of a variable that takes 0 or 1.
bool is_switched_on(const char* variable, bool by_default);
// The trimmed, non-empty pieces between separators.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
std::optional<int64_t> to_integer(std::string_view text);

}  // namespace paddle_opencl
