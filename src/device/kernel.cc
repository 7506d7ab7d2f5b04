#include "device/kernel.h"

#include <utility>

#include "device/counters.h"
#include "device/device.h"
#include "device/error.h"
#include "device/program_cache.h"

namespace paddle_opencl {
namespace {

// Without -w some drivers print warnings to the user's terminal. Unless they are asked, GPUs divide by multiplying with
// a reciprocal; for those that cannot be asked, maths.cl corrects the quotient.
const char* options_for(const Device& device) {
  return device.capabilities().exact_division ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                                              : "-cl-std=CL1.2 -w -DINEXACT_DIVISION";
}

// Null if the driver no longer takes the binary.
cl_kernel load(Device& device, const ProgramCache::Binary& binary, const std::string& name) {
  cl_int status = CL_SUCCESS;
  const cl::Program program(device.context(), {cl::Device(device.info().id, true)}, {binary}, nullptr, &status);
  if (status != CL_SUCCESS || program.build(options_for(device)) != CL_SUCCESS) return nullptr;
  cl_kernel kernel = clCreateKernel(program(), name.c_str(), nullptr);
  if (kernel != nullptr) ++counters().program_loads;
  return kernel;
}

cl::Program compile(Device& device, const Source& source) {
  const std::string options = options_for(device) + device.compiler_quirks().options();
  cl_int status = CL_SUCCESS;
  const cl::Program program(device.context(), source.text, false, &status);
  device.health().check_call(status, "create a program");
  status = program.build(options.c_str());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw BuildError(fmt::format("{} could not build the program '{}':\n{}", device.info().name, source.kernel_name,
                                 program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(cl::Device(device.info().id, true))));
  }
  device.health().check_call(status, "build a program");
  ++counters().program_builds;
  return program;
}

// A query that the driver does not know gives 0.
template <class Value>
Value ask(const Device& device, cl_kernel kernel, cl_kernel_work_group_info name) {
  Value value{};
  clGetKernelWorkGroupInfo(kernel, device.info().id, name, sizeof(value), &value, nullptr);
  return value;
}

Fit fit_of(Device& device, cl_kernel kernel) {
  const auto limit = ask<size_t>(device, kernel, CL_KERNEL_WORK_GROUP_SIZE);
  const auto group = ask<std::array<size_t, 3>>(device, kernel, CL_KERNEL_COMPILE_WORK_GROUP_SIZE)[0];
  const auto local = ask<cl_ulong>(device, kernel, CL_KERNEL_LOCAL_MEM_SIZE);
  const bool launchable = (group <= limit && std::cmp_less_equal(local, device.capabilities().local_memory)) ||
                          device.compiler_quirks().false_limits;
  if (device.info().kind > DeviceKind::kIntegratedGpu)
    return {.launchable = launchable};  // a CPU's private memory is its stack
  const bool tells_spills =
      cl::Device(device.info().id, true).getInfo<CL_DEVICE_EXTENSIONS>().find("cl_intel_required_subgroup_size") !=
      std::string::npos;
  const cl_ulong spilled = ask<cl_ulong>(device, kernel, CL_KERNEL_PRIVATE_MEM_SIZE) +
                           (tells_spills ? ask<cl_ulong>(device, kernel, CL_KERNEL_SPILL_MEM_SIZE_INTEL) : 0);
  return {.launchable = launchable, .spilled = static_cast<int64_t>(spilled)};
}

}  // namespace

Kernel& Kernel::of(Device& device, const Source& source) {
  static auto& mutex = *new std::mutex;
  static auto& kernels = *new std::map<Source, std::map<const Device*, Kernel>>;
  const std::scoped_lock lock(mutex);
  auto& [kept, by_device] = *kernels.try_emplace(source).first;
  return by_device.try_emplace(&device, device, kept).first->second;
}

void Kernel::build() {
  if (handle_ != nullptr) return;
  static auto& mutex = *new std::mutex;
  static auto& cache = *new ProgramCache(ProgramCache::default_folder());
  const DeviceInfo& info = device_.info();
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}", info.platform, info.name, info.version, options_for(device_), source_.text);

  const std::scoped_lock lock(mutex);
  if (handle_ != nullptr) return;  // another thread was first
  cl_kernel kernel = nullptr;
  if (const auto binary = cache.load(key)) kernel = load(device_, *binary, source_.kernel_name);
  if (kernel == nullptr) {
    const cl::Program program = compile(device_, source_);
    for (const auto& binary : program.getInfo<CL_PROGRAM_BINARIES>()) cache.store(key, binary);
    cl_int status = CL_SUCCESS;
    kernel = clCreateKernel(program(), source_.kernel_name.c_str(), &status);
    device_.health().check_call(status, "create a kernel");
  }
  fit_ = fit_of(device_, kernel);
  handle_ = kernel;
}

Fit Kernel::fit() {
  build();
  return fit_;
}

cl_kernel Kernel::handle() {
  build();
  return handle_;
}

}  // namespace paddle_opencl
