// Preloaded over Intel's CPU runtime, which has real sub-groups, this makes it pass for a GPU with matrix units. The
// plugin finds them by its usual queries and sends its usual source. Only the instructions are replaced, by the .cl
// file of the family that EMULATED_UNITS names.

#include <CL/cl_ext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

#include "../faults/shim.h"

namespace {

struct Family {
  std::string file;
  int lanes;
  std::string extensions;
  cl_uint generation;
  cl_ulong local_memory;
};

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

const Family& family() {
  const std::string intel =
      "cl_intel_subgroups cl_intel_required_subgroup_size cl_intel_subgroup_matrix_multiply_accumulate";
  static const std::map<std::string, Family> kFamilies{
      {"arc-a", {"intel.cl", 8, intel, 0, 64 << 10}},
      {"xe2", {"intel.cl", 16, intel, 0, 128 << 10}},
      {"rdna3", {"amd.cl", 32, "cl_amd_device_attribute_query", 11, 64 << 10}},
      {"rdna4", {"amd.cl", 32, "cl_amd_device_attribute_query", 12, 64 << 10}},
      {"nvidia", {"nvidia.cl", 32, "cl_nv_device_attribute_query", 9, 48 << 10}},
  };
  static const Family& chosen = kFamilies.at(setting("EMULATED_UNITS"));
  return chosen;
}

template <class Value>
std::string bytes_of(Value value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// Empty if the driver should answer.
std::string answer_to(cl_device_info query) {
  switch (query) {
    case CL_DEVICE_NAME:
      return "Emulated " + setting("EMULATED_UNITS") + '\0';
    case CL_DEVICE_EXTENSIONS:
      return family().extensions + " cl_khr_fp16 cl_khr_fp64" + '\0';
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT:
      return bytes_of<cl_uint>(1);
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return bytes_of(family().local_memory);
    case CL_DEVICE_SUB_GROUP_SIZES_INTEL:
      return bytes_of<size_t>(family().lanes);
    case CL_DEVICE_WAVEFRONT_WIDTH_AMD:
      return bytes_of<cl_uint>(family().lanes);
    case CL_DEVICE_GFXIP_MAJOR_AMD:
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV:
      return bytes_of(family().generation);
    default:
      return "";
  }
}

// The expressions of `"r"(x), "f"(y)`. An address keeps its upper bits, which a CPU needs.
std::vector<std::string> operands_of(const std::string& constraints) {
  static const std::regex kOperand(R"re("[=+]?[rfln]"\((?:LOCAL_ADDRESS\(([\w.]+)\)|([\w.]+))\))re");
  std::vector<std::string> operands;
  for (std::sregex_iterator each(constraints.begin(), constraints.end(), kOperand), end; each != end; ++each) {
    operands.push_back(each->str(1) + each->str(2));
  }
  return operands;
}

// asm("a.b %1,{%0,4};" : "=r"(x) : "r"(y)) becomes ptx_a_b(y,x,4).
std::string as_call(std::string mnemonic, const std::string& pattern, const std::vector<std::string>& operands) {
  std::ranges::replace_if(mnemonic, [](char each) { return each == '.' || each == ':'; }, '_');
  std::string call = "ptx_" + mnemonic + "(";
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '%') {
      call += operands.at(pattern[++i] - '0');
    } else if (std::strchr("{}[] ", pattern[i]) == nullptr) {
      call += pattern[i];
    }
  }
  return call + ")";
}

std::string without_assembly(std::string text) {
  static const std::regex kStatement(
      R"re(^asm(?: volatile)?\("([\w.:]+)([^;]*);"((?:[\s:,]|"[^"]*"(?:\([\w.]+(?:\([\w.]+\))?\))?)*)\))re");
  for (size_t at = 0; (at = text.find(" asm", at)) != std::string::npos;) {
    std::smatch match;
    const std::string rest = text.substr(++at, 600);
    if (std::regex_search(rest, match, kStatement)) {
      text.replace(at, match.length(), as_call(match[1], match[2], operands_of(match[3])));
    }
  }
  return text;
}

std::string text_of(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(EMULATION_FOLDER "/" + name).rdbuf();
  return text.str();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORT cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t size, void* to, size_t* needed) {
  const std::string answer = answer_to(query);
  if (answer.empty()) return real<decltype(clGetDeviceInfo)>("clGetDeviceInfo")(device, query, size, to, needed);
  if (needed != nullptr) *needed = answer.size();
  if (to == nullptr) return CL_SUCCESS;
  if (size < answer.size()) return CL_INVALID_VALUE;
  std::ranges::copy(answer, static_cast<char*>(to));
  return CL_SUCCESS;
}

// EMULATED_FAULT is source that goes after common.cl, to spoil what follows.
EXPORT cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* sizes,
                                            cl_int* status) {
  std::string source;
  for (cl_uint i = 0; i < count; ++i) {
    source.append(texts[i], sizes != nullptr && sizes[i] > 0 ? sizes[i] : std::strlen(texts[i]));
  }
  const bool has_units = source.find("#define UNIT_LANES") != std::string::npos;
  if (has_units || source.find("#define SHUFFLES_") != std::string::npos ||
      source.find("#define DOTS_") != std::string::npos) {
    source = "#define EMULATED_LANES " + std::to_string(family().lanes) + "\n#define EMULATES_UNITS " +
             (has_units ? "1\n" : "0\n") + text_of("common.cl") + setting("EMULATED_FAULT") + "\n" +
             text_of(family().file) + without_assembly(source);
  }
  const char* text = source.c_str();
  return real<decltype(clCreateProgramWithSource)>("clCreateProgramWithSource")(context, 1, &text, nullptr, status);
}

// The copies under way are kept in a variable of the program, which OpenCL C 1.2 cannot have.
EXPORT cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                             void(CL_CALLBACK* notify)(cl_program, void*), void* data) {
  std::string changed = options != nullptr ? options : "";
  if (family().file == "nvidia.cl") changed = std::regex_replace(changed, std::regex("CL1.2"), "CL2.0");
  return real<decltype(clBuildProgram)>("clBuildProgram")(program, count, devices, changed.c_str(), notify, data);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
