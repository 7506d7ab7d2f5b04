#include "device/kernel.h"

#include <utility>

#include "device/counters.h"
#include "device/device.h"
#include "device/program_cache.h"

namespace paddle_opencl {
namespace {

// Without -w some drivers print warnings to the user's terminal. Unless they are asked, GPUs divide by multiplying with
// a reciprocal; for those that cannot be asked, maths.cl corrects the quotient.
const char* options_for(const Device& device) {
  return device.capabilities().exact_division ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                                              : "-cl-std=CL1.2 -w -DINEXACT_DIVISION";
}

// Whether it needs the detours in prelude.cl. The size that it gives an array of arrays shows that.
bool is_old_mesa(Device& device) {
  if (device.info().platform != "rusticl") return false;    // spares other drivers a build
  static auto& known = *new std::map<const Device*, bool>;  // under the builder's lock
  if (const auto found = known.find(&device); found != known.end()) return found->second;
  const cl::Program probe(device.context(), "typedef struct { int at[2][2]; } Table; kernel void probe(Table t) {}",
                          true);
  return known[&device] = cl::Kernel(probe, "probe").setArg(0, std::array<cl_int, 4>{}) == CL_INVALID_ARG_SIZE;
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
  const std::string options = std::string(options_for(device)) + (is_old_mesa(device) ? " -DOLD_MESA" : "") +
                              (device.info().platform == "Oclgrind" ? " -DOCLGRIND" : "");
  cl_int status = CL_SUCCESS;
  const cl::Program program(device.context(), source.text, false, &status);
  device.health().check_call(status, "create a program");
  status = program.build(options.c_str());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail(ErrorKind::kDriver, "{} could not build the program '{}':\n{}", device.info().name, source.kernel_name,
         program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(cl::Device(device.info().id, true)));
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

void measure_fit(Device& device, Kernel& kernel) {
  const auto limit = ask<size_t>(device, kernel.handle, CL_KERNEL_WORK_GROUP_SIZE);
  const auto group = ask<std::array<size_t, 3>>(device, kernel.handle, CL_KERNEL_COMPILE_WORK_GROUP_SIZE)[0];
  const auto local = ask<cl_ulong>(device, kernel.handle, CL_KERNEL_LOCAL_MEM_SIZE);
  const bool fits = group <= limit && std::cmp_less_equal(local, device.capabilities().local_memory);
  // Mesa 22.3 runs groups that its own figures would refuse.
  kernel.launchable = fits || is_old_mesa(device);
  if (device.info().kind > DeviceKind::kIntegratedGpu) return;  // a CPU's private memory is its stack
  const bool tells_spills =
      cl::Device(device.info().id, true).getInfo<CL_DEVICE_EXTENSIONS>().find("cl_intel_required_subgroup_size") !=
      std::string::npos;
  kernel.spilled =
      static_cast<int64_t>(ask<cl_ulong>(device, kernel.handle, CL_KERNEL_PRIVATE_MEM_SIZE) +
                           (tells_spills ? ask<cl_ulong>(device, kernel.handle, CL_KERNEL_SPILL_MEM_SIZE_INTEL) : 0));
}

}  // namespace

Kernel* build_kernel(Device& device, const Source& source) {
  struct Builder {
    std::mutex mutex;
    ProgramCache cache{ProgramCache::default_folder()};
    // Threads that race for one variant, and variants with equal text, share a build.
    std::map<std::pair<const Device*, std::string>, Kernel> kernels;
  };
  static auto& builder = *new Builder;
  const DeviceInfo& info = device.info();
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}", info.platform, info.name, info.version, options_for(device), source.text);

  const std::scoped_lock lock(builder.mutex);
  Kernel& kernel = builder.kernels[{&device, source.text}];
  if (kernel.handle != nullptr) return &kernel;

  if (const auto binary = builder.cache.load(key)) kernel.handle = load(device, *binary, source.kernel_name);
  if (kernel.handle == nullptr) {
    const cl::Program program = compile(device, source);
    for (const auto& binary : program.getInfo<CL_PROGRAM_BINARIES>()) builder.cache.store(key, binary);
    cl_int status = CL_SUCCESS;
    kernel.handle = clCreateKernel(program(), source.kernel_name.c_str(), &status);
    device.health().check_call(status, "create a kernel");
  }
  measure_fit(device, kernel);
  return &kernel;
}

}  // namespace paddle_opencl
