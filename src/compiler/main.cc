// The process behind device/program/compiler_process.h.

#include <sys/resource.h>

#include <CL/opencl.hpp>
#include <map>

#include "device/program/compiler_process.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

cl::Context new_context(const CompileRequest& request) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    if (platform.getInfo<CL_PLATFORM_NAME>() == request.platform) platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      if (trimmed(device.getInfo<CL_DEVICE_NAME>()) == request.device) return {device};
    }
  }
  return {};
}

const cl::Context& context_for(const CompileRequest& request) {
  static auto& contexts = *new std::map<std::pair<std::string, std::string>, cl::Context>;
  cl::Context& context = contexts[{request.platform, request.device}];
  if (context() == nullptr) context = new_context(request);
  return context;
}

bool open_device(const CompileRequest& request) { return context_for(request)() != nullptr; }

std::string compile(const CompileRequest& request) {
  const cl::Program program(context_for(request), request.source);
  if (program.build(request.options.c_str()) != CL_SUCCESS) return {};
  // Some drivers finish compiling only when they are asked about a kernel. A null device is the only one.
  const cl::Kernel kernel(program, request.kernel.c_str());
  if (kernel() != nullptr) kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(cl::Device());
  const auto binaries = program.getInfo<CL_PROGRAM_BINARIES>();
  return binaries.empty() ? "" : std::string(binaries[0].begin(), binaries[0].end());
}

}  // namespace
}  // namespace paddle_opencl

int main() {
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  paddle_opencl::serve_compiles(paddle_opencl::open_device, paddle_opencl::compile);
}
