// Preloaded, this makes a device divide as Intel's and AMD's GPUs do: by a reciprocal and a product, with no way to ask
// for better.

#include <cctype>
#include <cstring>
#include <string>

#include "shim.h"

namespace {

// a / b becomes a * RECIPROCAL(b) / REST(b), which binds the same, and for other types than float is still a / b.
constexpr const char* kMacros = R"(
#define FOR_FLOATS(b, x, other) _Generic((b), float: x, float2: x, float4: x, float8: x, float16: x, default: other)
#define RECIPROCAL(b) FOR_FLOATS(b, 1 / (b), 1)
#define REST(b) FOR_FLOATS(b, 1, (b))
)";

// The end of the names, numbers, calls and subscripts that start at `at`.
size_t end_of_operand(const std::string& text, size_t at) {
  for (int depth = 0; at < text.size(); ++at) {
    const char each = text[at];
    if (each == '(' || each == '[') {
      ++depth;
    } else if (depth > 0) {
      depth -= static_cast<int>(each == ')' || each == ']');
    } else if (text.compare(at, 2, "->") == 0) {
      ++at;
    } else if (std::isalnum(each) == 0 && each != '_' && each != '.') {
      break;
    }
  }
  return at;
}

std::string with_reciprocals(std::string text) {
  for (size_t at = text.rfind(" / "); at != std::string::npos; at = at == 0 ? at - 1 : text.rfind(" / ", at - 1)) {
    const size_t line = text.rfind('\n', at) + 1;
    const size_t end = end_of_operand(text, at + 3);
    const std::string divisor = text.substr(at + 3, end - at - 3);
    // The preprocessor cannot evaluate the macros, and a name in capitals is a whole number that it may need.
    const bool whole = divisor.find_first_of("abcdefghijklmnopqrstuvwxyzC") == std::string::npos;
    if (whole || text.compare(line, 3, "#if") == 0 || text.find("//", line) < at) continue;
    text.replace(at, end - at, std::string(" * RECIPROCAL(").append(divisor).append(")/REST(").append(divisor) + ")");
  }
  return kMacros + text;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORT cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* sizes,
                                            cl_int* status) {
  std::string source;
  for (cl_uint i = 0; i < count; ++i)
    source.append(texts[i], sizes != nullptr && sizes[i] > 0 ? sizes[i] : std::strlen(texts[i]));
  source = with_reciprocals(source);
  const char* text = source.c_str();
  return real<decltype(clCreateProgramWithSource)>("clCreateProgramWithSource")(context, 1, &text, nullptr, status);
}

EXPORT cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void* value, size_t* size) {
  const cl_int status = real<decltype(clGetDeviceInfo)>("clGetDeviceInfo")(device, what, room, value, size);
  if (status == CL_SUCCESS && what == CL_DEVICE_SINGLE_FP_CONFIG && value != nullptr)
    *static_cast<cl_device_fp_config*>(value) &= ~cl_device_fp_config{CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT};
  return status;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
