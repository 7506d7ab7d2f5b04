#include "device/program/kernel.h"

#include <utility>

#include "device/device.h"
#include "device/diagnostics/counters.h"
#include "device/error.h"
#include "device/program/compiler_process.h"
#include "device/program/program_cache.h"
#include "device/program/progress.h"

namespace paddle_opencl {
namespace {

// Without -w some drivers print warnings to the user's terminal. Unless they are asked, GPUs divide by multiplying with
// a reciprocal; for those that cannot be asked, maths.cl corrects the quotient.
const char* options_for(const Device& device) {
  return device.capabilities().exact_division ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                                              : "-cl-std=CL1.2 -w -DINEXACT_DIVISION";
}

// It lasts as long as the process, and so does its program, from which recordings make more kernels. On Intel's CPU
// runtime, the kernel's own reference would not keep that valid.
cl_kernel lasting_kernel(const cl::Program& program, const std::string& name, cl_int* status = nullptr) {
  cl_kernel kernel = clCreateKernel(program(), name.c_str(), status);
  if (kernel != nullptr) clRetainProgram(program());
  return kernel;
}

// Null if the driver no longer takes the binary.
cl_kernel kernel_from(Device& device, const ProgramCache::Binary& binary, const std::string& name) {
  cl_int status = CL_SUCCESS;
  const cl::Program program(device.context(), {cl::Device(device.info().id, true)}, {binary}, nullptr, &status);
  if (status != CL_SUCCESS || program.build(options_for(device)) != CL_SUCCESS) return nullptr;
  return lasting_kernel(program, name);
}

// What the driver's compiler is given.
struct Unit {
  Source source;
  std::string options;
};

Unit unit_for(Device& device, const Source& source, bool short_header) {
  const std::string options = options_for(device) + device.compiler_quirks().options();
  if (!short_header) return {source, options};
  return {{source.kernel_name, with_short_header(source.text)}, options + kShortHeaderOption};
}

ProgramCache& cache() {
  static auto* programs = new ProgramCache(ProgramCache::default_folder());
  return *programs;
}

void store(std::string_view key, const ProgramCache::Binary& binary) {
  static auto& mutex = *new std::mutex;
  const std::scoped_lock lock(mutex);
  cache().store(key, binary);
}

// Held while the driver makes a program, where that must be one at a time.
std::unique_lock<std::mutex> lock_compiler(const Device& device) {
  static auto& mutex = *new std::mutex;
  const bool takes_turns = device.info().quirks.lacks_locks || device.capabilities().builders == 1;
  return takes_turns ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

cl::Program compile(Device& device, const Source& source, bool short_header) {
  const Unit unit = unit_for(device, source, short_header);
  cl_int status = CL_SUCCESS;
  cl::Program program(device.context(), unit.source.text, false, &status);
  device.health().check_call(status, "create a program");
  status = build_from_source(program(), device.info().id, unit.options.c_str());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    if (short_header) return compile(device, source, false);  // an older clang keeps more in its own
    throw BuildError(fmt::format("{} could not build the program '{}':\n{}", device.info().name, source.kernel_name,
                                 program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(cl::Device(device.info().id, true))));
  }
  device.health().check_call(status, "build a program");
  ++counters().program_builds;
  return program;
}

void warn_once(std::string_view crash) {
  static std::atomic<bool> has_warned;
  if (has_warned.exchange(true)) return;
  fmt::print(stderr, "paddle-opencl: warning: {}. Other kernels take its place where there are any.\n",
             crash.substr(0, crash.find('\n')));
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

std::string Kernel::cache_key() const {
  const DeviceInfo& info = device_.info();
  return fmt::format("{}\n{}\n{}\n{}", info.model(), info.version, options_for(device_), source_.text);
}

void Kernel::adopt(cl_kernel kernel) {
  fit_ = fit_of(device_, kernel);
  handle_ = kernel;
}

bool Kernel::load_locked() {
  if (handle_ != nullptr) return true;  // another thread was first
  if (!crash_.empty()) return false;
  const bool is_new = !binary_.empty();
  const auto binary = is_new ? std::exchange(binary_, {}) : cache().load(cache_key());
  const auto compiling = lock_compiler(device_);
  cl_kernel kernel = binary ? kernel_from(device_, *binary, name()) : nullptr;
  if (kernel == nullptr) return false;
  if (!is_new) ++counters().program_loads;
  adopt(kernel);
  return true;
}

bool Kernel::load() {
  if (handle_ != nullptr) return true;
  const std::unique_lock lock(build_mutex_, std::try_to_lock);  // whoever holds it may be compiling
  return lock.owns_lock() && (load_locked() || !crash_.empty());
}

void Kernel::build() {
  if (handle_ != nullptr) return;
  const CompilerWait wait;
  const std::scoped_lock lock(build_mutex_);
  if (load_locked()) return;
  if (device_.info().quirks.compiler_may_crash) {
    compile_apart_locked();
    if (load_locked()) return;
  }
  if (!crash_.empty()) return;
  const auto compiling = lock_compiler(device_);
  const cl::Program program = compile(device_, source_, device_.compiler_quirks().slow_header);
  for (const auto& binary : program.getInfo<CL_PROGRAM_BINARIES>()) store(cache_key(), binary);
  cl_int status = CL_SUCCESS;
  cl_kernel kernel = lasting_kernel(program, name(), &status);
  device_.health().check_call(status, "create a kernel");
  adopt(kernel);
}

void Kernel::compile_ahead() {
  const std::scoped_lock lock(build_mutex_);
  if (handle_ == nullptr && binary_.empty()) compile_apart_locked();
}

void Kernel::compile_apart_locked() {
  if (!crash_.empty()) return;
  const auto compiling = lock_compiler(device_);
  const Unit unit = unit_for(device_, source_, device_.compiler_quirks().slow_header);
  Compiled compiled = compile_apart(device_.info(), unit.source, unit.options);
  if (!compiled.crash.empty()) {
    crash_ = std::move(compiled.crash);
    fit_ = {.launchable = false, .crash = crash_};
    warn_once(crash_);
  } else if (!compiled.binary.empty()) {
    binary_.assign(compiled.binary.begin(), compiled.binary.end());
    store(cache_key(), binary_);
    ++counters().program_builds;
  }
}

Fit Kernel::fit() {
  if (device_.info().runs_lone_items()) return {};
  build();
  return fit_;
}

cl_kernel Kernel::handle() {
  build();
  if (handle_ == nullptr) throw BuildError(crash_);
  return handle_;
}

}  // namespace paddle_opencl
