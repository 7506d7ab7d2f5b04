// Preloaded, this makes PoCL pass for another driver on another machine. The environment says for which, so that the
// compiler's process agrees. tests/harness/faults.py writes it.

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>

#include "shim.h"

namespace {

std::string setting(const std::string& name) {
  const char* value = std::getenv(("IMPOSTOR_" + name).c_str());
  return value != nullptr ? value : "";
}

// The variable has the answer's bytes as numbers. Returns whether there is one.
bool answer(const std::string& variable, void* to, size_t* size) {
  std::istringstream numbers(setting(variable));
  std::string bytes;
  for (int byte = 0; numbers >> byte;) bytes += static_cast<char>(byte);
  if (bytes.empty()) return false;
  if (to != nullptr) std::ranges::copy(bytes, static_cast<char*>(to));
  if (size != nullptr) *size = bytes.size();
  return true;
}

int64_t position_of(cl_device_id device) {
  cl_platform_id platform = nullptr;
  std::array<cl_device_id, 8> devices{};
  real<decltype(clGetPlatformIDs)>("clGetPlatformIDs")(1, &platform, nullptr);
  real<decltype(clGetDeviceIDs)>("clGetDeviceIDs")(platform, CL_DEVICE_TYPE_ALL, 8, devices.data(), nullptr);
  return std::ranges::find(devices, device) - devices.begin();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORT cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, size_t room, void* to, size_t* size) {
  if (answer("0_" + std::to_string(query), to, size)) return CL_SUCCESS;
  return real<decltype(clGetPlatformInfo)>("clGetPlatformInfo")(platform, query, room, to, size);
}

EXPORT cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t room, void* to, size_t* size) {
  if (answer(std::to_string(position_of(device)) + "_" + std::to_string(query), to, size)) return CL_SUCCESS;
  return real<decltype(clGetDeviceInfo)>("clGetDeviceInfo")(device, query, room, to, size);
}

// Its compiler aborts on a source that has all the lines of IMPOSTOR_FATAL_SOURCE.
EXPORT cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* sizes,
                                            cl_int* status) {
  std::istringstream lines(setting("FATAL_SOURCE"));
  bool is_fatal = !lines.str().empty();
  for (std::string line; std::getline(lines, line);)
    is_fatal &= std::string_view(*texts).find(line) != std::string::npos;
  if (is_fatal) {
    std::fputs("panicked in the compiler\n", stderr);
    std::abort();
  }
  return real<decltype(clCreateProgramWithSource)>("clCreateProgramWithSource")(context, count, texts, sizes, status);
}

EXPORT cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (const std::string most = setting("MOST_ARGUMENTS"); !most.empty() && index >= std::stoul(most)) std::abort();
  return real<decltype(clSetKernelArg)>("clSetKernelArg")(kernel, index, size, value);
}

// A file under IMPOSTOR_ROOT stands in for the system's, in C++ streams.
EXPORT FILE* fopen64(const char* path, const char* mode) {
  static auto* const kReal = reinterpret_cast<decltype(fopen64)*>(dlsym(RTLD_NEXT, "fopen64"));
  const std::string other = setting("ROOT") + path;
  return kReal(std::filesystem::exists(other) ? other.c_str() : path, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
