#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace paddle_opencl {

enum class ErrorKind : uint8_t {
  kInvalidArgument,
  kOutOfRange,
  kOutOfMemory,
  kUnavailable,
  kUnsupported,
  kGroupTooLarge,  // for a kernel's registers; smaller work-groups may do
  kCompilerCrash,  // smaller work-groups make another program, which may do too
  kDriver,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// The driver's compiler refused a program.
class BuildError : public Error {
 public:
  explicit BuildError(const std::string& message) : Error(ErrorKind::kDriver, message) {}
};

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

// Refuses a bad argument. The message is formatted only on failure.
template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

bool is_out_of_memory(int32_t status);
// `action` completes "could not ...".
std::string failure_text(int32_t status, const char* action);
// Throws unless an OpenCL status is CL_SUCCESS.
void check(int32_t status, const char* action);

}  // namespace paddle_opencl
