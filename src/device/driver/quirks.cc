#include "device/driver/quirks.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <CL/opencl.hpp>
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "device/driver/builtins.cl.h"
#include "device/settings.h"

namespace paddle_opencl {
namespace {

constexpr std::string_view kPocl = "Portable Computing Language";
constexpr std::string_view kRusticl = "rusticl";
constexpr std::string_view kOclgrind = "Oclgrind";
constexpr std::string_view kIntelDriver = "Intel(R) OpenCL";  // that of its GPUs adds words
constexpr std::string_view kRocm = "AMD Accelerated Parallel Processing";
constexpr std::string_view kNvidia = "NVIDIA CUDA";
constexpr std::string_view kRadeonsi = "(radeonsi, ";

std::string name_of(cl_platform_id platform) { return cl::Platform(platform).getInfo<CL_PLATFORM_NAME>(); }

// The size that it gives an array of arrays shows that.
bool is_mesa_22(cl_context context) {
  const cl::Program probe(cl::Context(context, true),
                          "typedef struct { int at[2][2]; } Table; kernel void probe(Table t) {}", true);
  return cl::Kernel(probe, "probe").setArg(0, std::array<cl_int, 4>{}) == CL_INVALID_ARG_SIZE;
}

// By the starts of the chips' names that Mesa 25 knows. Mesa 26.2 says that they share memory.
bool is_apu_on_mesa(const cl::Device& device) {
  constexpr auto kApus =
      std::to_array<std::string_view>({"kaveri", "kabini", "carrizo", "stoney", "raven", "renoir", "vangogh",
                                       "rembrandt", "raphael", "phoenix", "gfx1103", "gfx115"});
  const std::string name = device.getInfo<CL_DEVICE_NAME>();
  return std::ranges::any_of(
      kApus, [&](auto chip) { return name.find(std::string(kRadeonsi).append(chip)) != std::string::npos; });
}

// Whether this process may run on every processor.
bool has_whole_machine() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_CONF);
}

}  // namespace

Quirks quirks_of(cl_platform_id platform, cl_device_id device) {
  constexpr cl_uint kAmd = 0x1002, kIntel = 0x8086, kQualcomm = 0x5143;
  const std::string driver = name_of(platform);
  const cl::Device queried(device, true);
  const cl_uint vendor = queried.getInfo<CL_DEVICE_VENDOR_ID>();
  const bool is_cpu = (queried.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0;
  const bool is_tested = driver == kPocl || driver == kOclgrind || (driver == kIntelDriver && is_cpu);
  Quirks quirks{.wakes_slowly = driver == kPocl && is_cpu,
                .reads_on_one_core = driver == kPocl && is_cpu,
                .lacks_locks = driver == kOclgrind,
                .scans_all_buffers = driver == kOclgrind,
                .compiles_one_at_a_time = driver == kPocl,
                .takes_host_assembly = driver == kPocl && is_cpu,
                .fits_any_group = driver.starts_with(kIntelDriver) || driver == kRocm || driver == kNvidia,
                // Each further context would take hundreds of megabytes of an NVIDIA GPU.
                .compiler_may_crash = !is_tested && driver != kNvidia,
                .hides_shared_memory = is_apu_on_mesa(queried) && !shares_memory(device),
                .sets_memory_aside = vendor == kAmd};
  if (vendor == kIntel && !is_cpu) quirks.least_sub_group = 8;
  if (driver == kRusticl && vendor == kQualcomm) {
    // Mesa cannot build for Adreno a kernel whose group lacks registers to meet at a barrier. Two waves have them.
    quirks.largest_group = 128;
    // Mesa 25.0 has an array of that size, and 26.2 a growing one.
    if (strverscmp(queried.getInfo<CL_DRIVER_VERSION>().c_str(), "26.2") < 0) quirks.most_buffers = 16;
  }
  return quirks;
}

bool shares_memory(cl_device_id device) {
  cl_bool shares = CL_FALSE;
  clGetDeviceInfo(device, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(shares), &shares, nullptr);
  return shares != CL_FALSE;
}

// As in "AMD Radeon Graphics (radeonsi, renoir, LLVM 19.1.7, DRM 3.61, 6.12.48-amd64)".
std::string lasting_name(std::string_view name) {
  const size_t chip = name.find(kRadeonsi);
  if (chip == std::string_view::npos) return std::string(name);
  return std::string(name.substr(0, name.find_first_of(",)", chip + kRadeonsi.size()))) + ")";
}

CompilerQuirks compiler_quirks_of(cl_context context, cl_platform_id platform) {
  const std::string driver = name_of(platform);
  const bool old_mesa = driver == kRusticl && is_mesa_22(context);
  return {.overlapping_rows = old_mesa,
          .widening_loses_sign = old_mesa,
          .fatal_do_pragma = driver == kRusticl,
          .incomplete_libclc = driver == kRusticl && !old_mesa,
          .bit_vectors = driver == kOclgrind,
          .false_no_inline = old_mesa || driver == kOclgrind,
          .slow_header = driver == kPocl,
          .false_limits = old_mesa};
}

std::string with_short_header(std::string_view source) {
  return fmt::format("{}#line 1\n{}", source::builtins, source);
}

std::string CompilerQuirks::options() const {
  std::string text;
  if (overlapping_rows) text += " -DQUIRK_OVERLAPPING_ROWS";
  if (widening_loses_sign) text += " -DQUIRK_WIDENING_LOSES_SIGN";
  if (fatal_do_pragma) text += " -DQUIRK_FATAL_DO_PRAGMA";
  if (incomplete_libclc) text += " -DQUIRK_INCOMPLETE_LIBCLC";
  if (bit_vectors) text += " -DQUIRK_BIT_VECTORS";
  if (false_no_inline) text += " -DQUIRK_FALSE_NO_INLINE";
  return text;
}

cl_int build_from_source(cl_program program, cl_device_id device, const char* options) {
  constexpr int kMostTries = 4;
  for (int tries = 1;; ++tries) {
    const cl_int status = clBuildProgram(program, 1, &device, options, nullptr, nullptr);
    if (status != CL_BUILD_PROGRAM_FAILURE || tries == kMostTries) return status;
    // After a mistake in the source, the compiler's words come before this line of PoCL's.
    const std::string log = cl::Program(program, true).getBuildInfo<CL_PROGRAM_BUILD_LOG>(cl::Device(device, true));
    if (!log.starts_with("Device ")) return status;
  }
}

// PoCL reads these when it starts. The user's own values win.
void set_driver_environment() {
  // PoCL compiles a program for its binary, and would again for the first launch, which gains nothing in groups of one.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  // PoCL's threads sleep between launches and tend to wake on one core. This pins thread i to processor i, whatever the
  // process is allowed, and would crowd several processes with fewer threads each onto the first cores.
  if (has_whole_machine() && !setting("POCL_MAX_PTHREAD_COUNT") && !setting("POCL_CPU_MAX_CU_COUNT")) {
    setenv("POCL_AFFINITY", "1", 0);
  }
}

// PoCL's threads start when its devices are first listed, and inherit this thread's policy. As batch threads they do
// not push the host off its core at every launch.
std::vector<cl_device_id> devices_of(cl_platform_id platform) {
  const sched_param none{};
  const bool as_batch = name_of(platform) == kPocl && sched_getscheduler(0) == SCHED_OTHER &&
                        sched_setscheduler(0, SCHED_BATCH, &none) == 0;
  cl_uint count = 0;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  std::vector<cl_device_id> devices(count);
  if (count > 0 && clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr) != CL_SUCCESS)
    devices.clear();
  if (as_batch) sched_setscheduler(0, SCHED_OTHER, &none);
  return devices;
}

}  // namespace paddle_opencl
